import numpy as np

from families import Subject, weight_checks
from fastclf.svm import SVC, SVCCV, SVR, LinearSVC


def _long_fit(estimator):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100_000, 16)), rng.integers(3, size=100_000)
    return lambda: estimator.fit(X, y)


def _long_linear_fit(estimator):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 300)), rng.integers(200, size=20_000)
    return lambda: estimator.set_params(C=100, tol=1e-12).fit(X, y)


_TOLERANCE = weight_checks("the solver stops at a tolerance")

SUBJECTS = [
    Subject(SVC(), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(SVC(kernel="linear", probability=True), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(SVR(), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(SVCCV([1, 10], [0.1], cv=2), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(LinearSVC(), slow=_long_linear_fit, failing_checks=_TOLERANCE),
]

SKLEARN_CLASSES = [SVC, SVR, LinearSVC]
SKLEARN_MODULES = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
_NOT_DEPRECATED = "deliberate: probabilities are not deprecated"
_NEGATIVE = "deliberate: a negative weight is refused, not taken as 0"
_DUAL = "deliberate: dual is a hint, so it rules out no loss or penalty"
SKLEARN_FAILURES = {
    "test_svr_errors": "deliberate: a Gram matrix of the wrong shape is refused at fit",
    "test_tweak_params": "writes the private _dual_coef_",
    "test_svc_raises_error_internal_representation": "writes the private _n_support",
    "test_negative_weights_svc_leave_two_labels[partial-mask-label-1-SVC]": _NEGATIVE,
    "test_negative_weight_equal_coeffs[partial-mask-label-1-SVC]": _NEGATIVE,
    "test_bad_input[*": "deliberate: a model fitted on dense rows takes sparse queries",
    "test_linearsvc_parameters[*-True-l1-squared_hinge]": _DUAL,
    "test_linearsvc_parameters[*-False-l2-hinge]": _DUAL,
    "test_linear_svm_convergence_warnings[*": "its problem is solved within max_iter=2",
    "test_custom_kernel_not_array_input[SVC]": "its kernel is right only for two equal sets of "
    "rows, and we pass the support vectors alone",
    "test_probability_raises_futurewarning[*": _NOT_DEPRECATED,
    "test_svc_nusvc_probA_probB_deprecated[SVC]": _NOT_DEPRECATED,
}
