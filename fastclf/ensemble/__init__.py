"""Boosting."""

from fastclf.ensemble._adaboost import AdaBoostClassifier

__all__ = ["AdaBoostClassifier"]
