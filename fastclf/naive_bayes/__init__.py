"""Naive Bayes: scikit-learn's five models, and one for tables of numbers and categories."""

from fastclf.naive_bayes._events import BernoulliNB, ComplementNB, MultinomialNB
from fastclf.naive_bayes._explain import Explanation
from fastclf.naive_bayes._gaussian import GaussianNB
from fastclf.naive_bayes._tables import CategoricalNB, NaiveBayes

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
]
