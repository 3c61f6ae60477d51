"""Support vector machines."""

from fastclf.svm._classifier import SVC
from fastclf.svm._regressor import SVR

__all__ = ["SVC", "SVR"]
