import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, neural_network
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import fastclf
from families import blobs
from fastclf import MLPClassifier, RBFNetworkClassifier
from fastclf._core import workers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hidden_layer_sizes": (16, 7), "activation": "tanh", "alpha": 0.5},
        {"solver": "sgd", "learning_rate": "invscaling", "activation": "logistic"},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "adaptive", "tol": 1},
        {"early_stopping": True, "n_iter_no_change": 2},
    ],
    ids=str,
)
def test_one_seed_gives_scikit_learns_network(form, classes, options):
    if "early_stopping" in options and classes > 2:
        options = {"shuffle": False}  # scikit-learn holds out unevenly from three classes on
    (X, y), weights = blobs(), np.linspace(0.5, 1.5, 240)
    ours, reference = (
        kind(max_iter=15, batch_size=50, random_state=0, **options).fit(
            form(X), y % classes, weights
        )
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert_allclose(ours.loss_curve_, reference.loss_curve_, rtol=1e-9)
    assert_allclose(ours.predict_proba(X), reference.predict_proba(X), atol=1e-9)


def test_float32_stays_float32_on_any_threads(monkeypatch):
    X, y = blobs(2000, 300)
    X, options = X.astype(np.float32), {"max_iter": 3, "random_state": 0}
    alone = MLPClassifier(n_jobs=1, **options).fit(X, y)
    assert {alone.coefs_[0].dtype, alone.predict_proba(X).dtype} == {np.dtype(np.float32)}
    monkeypatch.setattr(workers, "allowed_threads", lambda: 3)
    shared = MLPClassifier(**options).fit(X, y)
    assert_array_equal(shared.coefs_[0], alone.coefs_[0])
    assert shared.loss_curve_ == alone.loss_curve_
    reference = neural_network.MLPClassifier(**options).fit(X, y)
    assert_allclose(alone.loss_curve_, reference.loss_curve_, rtol=1e-2)


def test_chunks_carry_on_after_a_save(tmp_path):
    (X, y), options = blobs(), {"shuffle": False, "random_state": 0, "batch_size": 60}
    fastclf.save(MLPClassifier(**options).partial_fit(X, y, classes=[0, 1, 2]), tmp_path / "model")
    model = (
        fastclf.load(tmp_path / "model").partial_fit(X[:120], y[:120]).partial_fit(X[120:], y[120:])
    )
    assert_allclose(model.coefs_[0], MLPClassifier(max_iter=2, **options).fit(X, y).coefs_[0])


def test_early_stopping_with_rare_classes():
    X, y = blobs()
    labels, model = np.array(["rare", *y[1:].astype(str)]), MLPClassifier(early_stopping=True)
    assert len(model.fit(X, labels).validation_scores_) > 1
    assert len(model.fit(X, np.arange(240) % 60).validation_scores_) > 1
    with pytest.raises(ValueError, match="rare"):
        model.fit(X, np.where(labels == "rare", "rare", "common"))


def test_chunks_keep_to_one_kind_of_y():
    X, y = blobs()
    tags = np.eye(3, dtype=int)[y]
    with pytest.raises(ValueError, match="3 columns, but there are 2 classes"):
        MLPClassifier().partial_fit(X, tags, classes=[0, 1])
    with pytest.raises(ValueError, match="shape of y must stay"):
        MLPClassifier().partial_fit(X, tags, classes=[0, 1, 2]).partial_fit(X, y)


def test_the_bar_shows_the_loss(capsys):
    model = MLPClassifier(max_iter=2, verbose=True).fit(*blobs())
    assert f"loss={model.loss_:.6g}" in capsys.readouterr().err


def test_lbfgs_learns_exclusive_or():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert MLPClassifier(8, "tanh", solver="lbfgs", random_state=0).fit(X, y).score(X, y) == 1


def test_divergence_is_an_error_and_too_few_epochs_a_warning():
    with pytest.raises(ValueError, match="learning_rate_init"):
        MLPClassifier(activation="identity", solver="sgd", learning_rate_init=1e9).fit(*blobs())
    with pytest.warns(ConvergenceWarning):
        MLPClassifier(max_iter=2).fit(*blobs())


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_radial_units_have_a_least_squares_output(form):
    (X, y), weights = make_moons(300, noise=0.1, random_state=0), np.linspace(0.5, 2, 300)
    model = RBFNetworkClassifier(15, random_state=0).fit(form(X), y, weights)
    units = rbf_kernel(X, model.centers_, gamma=1 / X.var(axis=0).sum())
    reference = linear_model.RidgeClassifier(1e-3).fit(units, y, weights)
    assert_allclose(model.decision_function(form(X)), reference.decision_function(units), atol=1e-7)
    assert model.score(X, y) > 0.99


def test_more_radial_units_than_distinct_rows():
    X, y = np.repeat([[0.0], [1], [5]], 4, axis=0), np.repeat([0, 1, 2], 4)
    assert RBFNetworkClassifier().fit(X, y).score(X, y) == 1
