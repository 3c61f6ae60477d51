"""Decision trees."""

from fastclf.tree._classifier import DecisionTreeClassifier

__all__ = ["DecisionTreeClassifier"]
