"""Fast, exact classical classifiers for the CPU, with scikit-learn's interface."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# Lets a checkout find fastclf.kernels, whose source is a top-level folder.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from fastclf.bayes import *  # noqa: F403
    from fastclf.cluster import *  # noqa: F403
    from fastclf.ensemble import *  # noqa: F403
    from fastclf.image import *  # noqa: F403
    from fastclf.linear_model import *  # noqa: F403
    from fastclf.metrics import *  # noqa: F403
    from fastclf.mixture import *  # noqa: F403
    from fastclf.naive_bayes import *  # noqa: F403
    from fastclf.neighbors import *  # noqa: F403
    from fastclf.neural_network import *  # noqa: F403
    from fastclf.semi_supervised import *  # noqa: F403
    from fastclf.storage import *  # noqa: F403
    from fastclf.svm import *  # noqa: F403
    from fastclf.tree import *  # noqa: F403

# Modules load on first use: importing scikit-learn and Numba takes over a second.
_PUBLIC = {
    "batch": [],
    "bayes": [
        "AODE",
        "SPODE",
        "TAN",
        "BayesNetClassifier",
        "GaussianBayes",
        "MinimumRiskClassifier",
    ],
    "cluster": ["FuzzyCMeans", "KMeans"],
    "datasets": [],
    "distributed": [],
    "ensemble": ["AdaBoostClassifier"],
    "image": ["ConvFeatures"],
    "io": [],
    "linear_model": ["LogisticRegression", "Perceptron", "RidgeClassifier", "SGDClassifier"],
    "metrics": ["pairwise_distances"],
    "mixture": ["GaussianMixture"],
    "naive_bayes": [
        "BernoulliNB",
        "CategoricalNB",
        "ComplementNB",
        "Explanation",
        "GaussianNB",
        "MultinomialNB",
        "NaiveBayes",
    ],
    "neighbors": [
        "KNeighborsClassifier",
        "KNeighborsClassifierCV",
        "KNeighborsRegressor",
        "NearestNeighbors",
        "ParzenClassifier",
    ],
    "neural_network": ["MLPClassifier", "RBFNetworkClassifier"],
    "semi_supervised": ["LaplacianSVC", "SemiBoost", "TransductiveSVC"],
    "storage": ["ModelFileError", "load", "save"],
    "svm": ["SVC", "SVCCV", "SVR", "LinearSVC"],
    "tree": ["DecisionTreeClassifier", "export_graphviz", "export_text", "plot_tree"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _PUBLIC:
        return import_module(f"fastclf.{name}")
    if name in _MODULE_OF:
        value = getattr(import_module(f"fastclf.{_MODULE_OF[name]}"), name)
    elif name == "__version__":
        value = import_module("importlib.metadata").version("fastclf")
    else:
        raise AttributeError(f"module 'fastclf' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted([*_PUBLIC, *_MODULE_OF, "__version__"])
