import numpy as np

from families import Subject, weight_checks
from fastclf.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier


def _long_fit(**parameters):
    def prepare(estimator):
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(20_000, 300)), rng.integers(1000, size=20_000)
        return lambda: estimator.set_params(**parameters).fit(X, y)

    return prepare


_TOLERANCE = weight_checks("the solver stops at a tolerance")
_STEPS = weight_checks("a weight lengthens one step, where a repeated row takes several")

SUBJECTS = [
    Subject(LogisticRegression(), slow=_long_fit(C=1e4, tol=0), failing_checks=_TOLERANCE),
    Subject(LogisticRegression(l1_ratio=0.5), failing_checks=_TOLERANCE),
    Subject(RidgeClassifier()),
    Subject(SGDClassifier("log_loss"), slow=_long_fit(tol=None), failing_checks=_STEPS),
    Subject(Perceptron(), failing_checks=_STEPS),
]

SKLEARN_CLASSES = [LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier]
SKLEARN_MODULES = [
    f"sklearn.linear_model.tests.test_{name}" for name in ("logistic", "perceptron", "ridge", "sgd")
]
SKLEARN_OTHERS = ["*Regressor*", "*OneClass*", "*oneclass*", "test_ridge_regression*"]
SKLEARN_OTHERS += ["test_ridge_gcv*", "test_ridge_loo*", "test_solver_consistency*"]
SKLEARN_OTHERS += ["test_ridge_cv_results_predictions*", "test_logistic_cv_sparse*"]
# Most of the cases below run once for each of scikit-learn's solvers, to tell them apart.
SKLEARN_LEAST_SHARE = 0.85
SKLEARN_UNSTEADY = [
    "test_LogisticRegressionCV_GridSearchCV_elastic_net[*",
    "test_logistic_regression_solvers_multiclass_unpenalized[*",
    "test_logreg_l1[*",
    "test_scores_attribute_layout_elasticnet",
]
_REASONS = {
    "deliberate: solver is a hint, so it has no limits or quirks of its own": [
        "test_check_solver_option[LogisticRegression]",
        "test_large_sparse_matrix[*",
        "test_liblinear_dual_random_state[*",
        "test_liblinear_multiclass_raises[LogisticRegression]",
        "test_liblinear_with_large_values",
        "test_logistic_regression_callback_support_warning",
        "test_newton_cholesky_fallback_to_lbfgs",
        "test_tags[estimator0]",
    ],
    "deliberate: the ConvergenceWarning has the same words for every solver": [
        f"test_max_iter[*-{solver}-*"
        for solver in ("liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
    ],
    "deliberate: steps have a memory, so two fits of one step are not one of two": [
        "test_warm_start_newton_solver[*",
    ],
    "hands our n_jobs to a private function": ["test_logistic_cv_multinomial_score[*"],
    "compares fits more finely than their tol or rounding allows": SKLEARN_UNSTEADY,
    "deliberate: not deprecated here": [
        "test_C_deprecated",
        "test_dual_deprecated[*",
        "test_intercept_scaling_deprecated[*",
        "test_liblinear_deprecated[LogisticRegression]",
    ],
    "uses a private or undocumented name": [
        "test_logreg_predict_proba_multinomial[*",
        "test_plain_has_no_average_attr[*",
        "test_ridge_array_api_support_tag[RidgeClassifier]",
        "test_sgd_predict_proba_method_access[*",
        "test_validation_mask_correctly_subsets",
    ],
    "expects the same error in other words": [
        "test_partial_fit_weight_class_balanced[*",
        "test_sgd_error_on_zero_validation_weight",
    ],
    "two probabilities tie at 0 under our order of rows": ["test_sgd_proba[Sparse*"],
}
SKLEARN_FAILURES = {name: reason for reason, names in _REASONS.items() for name in names}
