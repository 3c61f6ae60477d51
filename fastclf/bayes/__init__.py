"""Bayes classifiers that model how columns depend on each other, and decisions of least risk."""

from fastclf.bayes._gaussian import GaussianBayes
from fastclf.bayes._one_dependence import AODE, SPODE
from fastclf.bayes._risk import MinimumRiskClassifier
from fastclf.bayes._structures import TAN, BayesNetClassifier

__all__ = ["AODE", "SPODE", "TAN", "BayesNetClassifier", "GaussianBayes", "MinimumRiskClassifier"]
