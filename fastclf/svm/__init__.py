"""Support vector machines."""

from fastclf.svm._classifier import SVC
from fastclf.svm._cv import SVCCV
from fastclf.svm._linear import LinearSVC
from fastclf.svm._regressor import SVR

__all__ = ["SVC", "SVCCV", "SVR", "LinearSVC"]
