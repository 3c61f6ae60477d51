"""scikit-learn's drawings of a tree. Its own functions accept only its own classes."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier as SklearnTree
from sklearn.tree import export_graphviz as sklearn_graphviz
from sklearn.tree import export_text as sklearn_text
from sklearn.tree import plot_tree as sklearn_plot

from fastclf._core.extras import extra
from fastclf._core.plotting import fonts_for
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
    """`sklearn.tree.plot_tree`, for a fastclf or scikit-learn tree, in fonts that fit the names."""
    names = (options.get("feature_names"), options.get("class_names"))
    families, _ = fonts_for(str(name) for each in names if np.iterable(each) for name in each)
    with extra("matplotlib", "plot").rc_context({"font.family": families}):
        return sklearn_plot(_disguised(decision_tree), **options)
