"""Linear classifiers."""

from fastclf.linear_model._logistic import LogisticRegression
from fastclf.linear_model._ridge import RidgeClassifier
from fastclf.linear_model._stochastic import Perceptron, SGDClassifier

__all__ = ["LogisticRegression", "Perceptron", "RidgeClassifier", "SGDClassifier"]
