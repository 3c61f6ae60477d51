"""Neural classifiers."""

from fastclf.neural_network._perceptron import MLPClassifier
from fastclf.neural_network._radial import RBFNetworkClassifier

__all__ = ["MLPClassifier", "RBFNetworkClassifier"]
