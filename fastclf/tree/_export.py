"""scikit-learn's drawings of a tree. Its own functions accept only its own classes."""

from typing import Any

from sklearn.tree import DecisionTreeClassifier as SklearnTree
from sklearn.tree import export_graphviz as sklearn_graphviz
from sklearn.tree import export_text as sklearn_text
from sklearn.tree import plot_tree as sklearn_plot

from fastclf.tree._classifier import DecisionTreeClassifier


def _disguised(model: Any) -> Any:
    if not isinstance(model, DecisionTreeClassifier):
        return model
    disguise = SklearnTree(criterion=model.criterion)
    for name in ("tree_", "classes_", "n_features_in_"):
        setattr(disguise, name, getattr(model, name))
    return disguise


def export_graphviz(decision_tree: Any, out_file: Any = None, **options: Any) -> Any:
    """`sklearn.tree.export_graphviz`, for a fastclf or scikit-learn tree."""
    return sklearn_graphviz(_disguised(decision_tree), out_file, **options)


def export_text(decision_tree: Any, **options: Any) -> Any:
    """`sklearn.tree.export_text`, for a fastclf or scikit-learn tree."""
    return sklearn_text(_disguised(decision_tree), **options)


def plot_tree(decision_tree: Any, **options: Any) -> Any:
    """`sklearn.tree.plot_tree`, for a fastclf or scikit-learn tree."""
    return sklearn_plot(_disguised(decision_tree), **options)
