import numpy as np

from families import Subject
from fastclf.ensemble import AdaBoostClassifier
from fastclf.tree import DecisionTreeClassifier, export_graphviz, export_text, plot_tree


def _long_fit(estimator):
    rng = np.random.default_rng(0)
    X = rng.random((100_000, 40), np.float32)
    if isinstance(estimator, AdaBoostClassifier):
        estimator.set_params(n_estimators=100_000)
        y = X.sum(axis=1) > 20
    else:
        X[:, 0] = np.arange(len(X))
        X[:, 1:] = X[:, :1]
        y = np.arange(len(X)) % 2  # each split takes off one row
    return lambda: estimator.fit(X, y)


SUBJECTS = [
    Subject(AdaBoostClassifier(), slow=_long_fit),
    Subject(AdaBoostClassifier(n_estimators=10, loss="log")),
    Subject(DecisionTreeClassifier(), slow=_long_fit),
]

SKLEARN_CLASSES = [AdaBoostClassifier, DecisionTreeClassifier]
SKLEARN_FUNCTIONS = [export_graphviz, export_text, plot_tree]
SKLEARN_MODULES = [
    "sklearn.ensemble.tests.test_weight_boosting",
    "sklearn.tree.tests.test_tree",
    "sklearn.tree.tests.test_monotonic_tree",
    "sklearn.tree.tests.test_export",
]
SKLEARN_OTHERS = ["test_monotonic_constraints_regressions*"]
_MIXED = "deliberate: a list of labels that mixes numbers and text is refused"
_TIES = "deliberate: ties go to the lowest feature"
_CATEGORIES = "a gap: trees have no categorical_features"
SKLEARN_LEAST_SHARE = 0.8
SKLEARN_FAILURES = {
    "test_classification_toy": _MIXED,
    "test_estimator": _MIXED,
    "test_sample_weights_infinite": "deliberate: weights never overflow",
    "test_importances_gini_equal_squared_error": _TIES,
    "test_export_text": _TIES,
    "test_export_text_feature_class_names_array_support[*": _TIES,
    "test_almost_constant_feature[DecisionTreeClassifier]": "deliberate: values that are less "
    "than 1e-7 apart can be split",
    "test_big_input": "deliberate: float64 is not rounded to float32, so 1e40 is a valid value",
    "test_huge_allocations": "a huge max_leaf_nodes reserves no memory, so it is no error",
    "test_no_sparse_y_support[*-DecisionTreeClassifier]": "deliberate: a sparse y is accepted",
    "test_predict_sparse_int64_indices_raises": "deliberate: 64-bit indices work",
    "test_*categor*": _CATEGORIES,
    "test_error": _CATEGORIES,
    "test_build_pruned_tree_*": "hands tree_ to a private compiled function",
}
