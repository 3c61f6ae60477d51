import numpy as np

from families import Subject, weight_checks
from fastclf.neural_network import MLPClassifier, RBFNetworkClassifier


def _long_fit(**parameters):
    def prepare(estimator):
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(100_000, 100)), rng.integers(3, size=100_000)
        return lambda: estimator.set_params(**parameters).fit(X, y)

    return prepare


_DRAWS = weight_checks("repeated rows change the random draws")

SUBJECTS = [
    Subject(
        MLPClassifier(20, learning_rate_init=0.05, tol=0.01),
        slow=_long_fit(hidden_layer_sizes=(500, 500), tol=0),
        failing_checks=_DRAWS,
    ),
    Subject(RBFNetworkClassifier(20), slow=_long_fit(n_centers=3000), failing_checks=_DRAWS),
]

SKLEARN_CLASSES = [MLPClassifier]
SKLEARN_MODULES = ["sklearn.neural_network.tests.test_mlp"]
_PRIVATE = "uses a private attribute"
SKLEARN_OTHERS = ["*regress*"]
SKLEARN_LEAST_SHARE = 0.83
SKLEARN_FAILURES = {
    "test_gradient": "uses a private method",
    "test_learning_rate_warmstart": _PRIVATE,
    "test_adaptive_learning_rate": _PRIVATE,
    "test_verbose_sgd": "deliberate: verbose shows a progress bar, and stdout stays clean",
    "test_early_stopping_stratified": "expects the same error in other words",
    "test_predict_proba_multilabel": "deliberate: log probabilities near 0 keep their digits",
}
