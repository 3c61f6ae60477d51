import numpy as np

from families import Subject, blobs
from fastclf.bayes import AODE, SPODE, TAN, BayesNetClassifier, GaussianBayes, MinimumRiskClassifier
from fastclf.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)


def _codes(count, width, seed):
    X, y = blobs(count, width, seed)
    return X.astype(np.int64), y


def _long_prediction(width):
    def prepare(estimator):
        rng = np.random.default_rng(0)
        X = rng.integers(3, size=(3000, width), dtype=np.uint8)
        estimator.fit(X, np.arange(len(X)) % 3)
        return lambda: estimator.predict(np.broadcast_to(X[0], (10_000_000, width)))

    return prepare


def _long_pair_count(estimator):
    X = np.random.default_rng(0).integers(3, size=(100_000, 600), dtype=np.uint8)
    return lambda: estimator.fit(X, X[:, 0], sample_weight=np.full(len(X), 0.5))


SUBJECTS = [
    Subject(GaussianNB(), slow=_long_prediction(3000)),
    Subject(MultinomialNB()),
    Subject(ComplementNB()),
    Subject(BernoulliNB(), _codes),
    Subject(CategoricalNB(), _codes),
    Subject(NaiveBayes()),
    Subject(SPODE()),
    Subject(AODE(), slow=_long_prediction(100)),
    Subject(TAN(), slow=_long_pair_count),
    Subject(BayesNetClassifier()),
    Subject(GaussianBayes(), slow=_long_prediction(300)),
    Subject(GaussianBayes("shared", estimation="bayes")),
    Subject(MinimumRiskClassifier(GaussianNB(), {})),
]

SKLEARN_CLASSES = [BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB]
SKLEARN_MODULES = ["sklearn.tests.test_naive_bayes"]
SKLEARN_FAILURES = {
    "test_gnb_check_update_with_no_data": "calls a private method",
    "test_discretenb_provide_prior[*]": (
        "expects a failed fit to leave its classes behind; ours keeps the old model"
    ),
    "test_categoricalnb[*]": "expects an error for -1, which is a category of its own here",
    "test_check_accuracy_on_digits": (
        "GaussianNB scores 0.756, not 0.77: with a variance floor for each column, it gives "
        "scikit-learn's answer on standardised columns"
    ),
}
