"""Classifiers that also learn from rows without a label."""

from fastclf.semi_supervised._boosting import SemiBoost
from fastclf.semi_supervised._laplacian import LaplacianSVC
from fastclf.semi_supervised._transductive import TransductiveSVC

__all__ = ["LaplacianSVC", "SemiBoost", "TransductiveSVC"]
