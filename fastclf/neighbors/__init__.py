"""Exact nearest neighbours, and the classifiers built on distances."""

from fastclf.neighbors._cv import KNeighborsClassifierCV
from fastclf.neighbors._nearest import NearestNeighbors
from fastclf.neighbors._parzen import ParzenClassifier
from fastclf.neighbors._voting import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "ParzenClassifier",
]
