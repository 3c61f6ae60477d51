"""Decision trees."""

from fastclf.tree._classifier import DecisionTreeClassifier
from fastclf.tree._export import export_graphviz, export_text, plot_tree

__all__ = ["DecisionTreeClassifier", "export_graphviz", "export_text", "plot_tree"]
