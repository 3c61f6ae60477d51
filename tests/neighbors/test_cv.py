import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import model_selection as selection
from sklearn import neighbors
from sklearn.exceptions import FitFailedWarning

import twins
from families import blobs
from fastclf import KNeighborsClassifier, KNeighborsClassifierCV

KS = [7, 1, 2, 12]


def assert_like_a_grid_search(X, y, cv=5, scoring=None, fit=None, base=None, **parameters):
    ours = KNeighborsClassifierCV(KS, cv=cv, scoring=scoring, **parameters).fit(X, y, **fit or {})
    base = (base or KNeighborsClassifier)(**parameters)
    grid = selection.GridSearchCV(base, {"n_neighbors": KS}, cv=cv, scoring=scoring)
    grid.fit(X, y, **fit or {})
    expected = {key: value for key, value in grid.cv_results_.items() if not key.endswith("_time")}
    assert ours.cv_results_.pop("params") == expected.pop("params")
    assert ours.cv_results_.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_allclose(ours.cv_results_[key], value, rtol=1e-12, atol=1e-15)
    assert (ours.n_neighbors_, ours.n_splits_) == (grid.best_params_["n_neighbors"], grid.n_splits_)
    np.testing.assert_array_equal(ours.predict(X), grid.predict(X))


def test_equals_scikit_learns_search():
    assert_like_a_grid_search(*blobs(), base=neighbors.KNeighborsClassifier)


@pytest.mark.parametrize(
    "cv",
    [
        3,
        selection.KFold(4, shuffle=True, random_state=0),
        selection.LeaveOneOut(),
        selection.ShuffleSplit(3, test_size=0.3, random_state=0),
        selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        selection.TimeSeriesSplit(2),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_on_rows_with_many_ties(cv):
    X, y = blobs(45)
    assert_like_a_grid_search(X.round(), y, cv)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss"])
def test_scorers_and_weights(scoring):
    X, y = blobs()
    fit = {"sample_weight": np.arange(len(y)) % 4}
    assert_like_a_grid_search(X, y, scoring=scoring, fit=fit, weights="distance")


def test_groups_sparse_rows_outputs_and_precomputed_distances():
    X, y = blobs(90)
    assert_like_a_grid_search(X, y, selection.GroupKFold(3), fit={"groups": np.arange(90) // 7})
    assert_like_a_grid_search(sp.csr_array(X), np.column_stack([y == 0, y == 1]))
    for cv in (3, selection.ShuffleSplit(2, random_state=0)):
        assert_like_a_grid_search(twins.distances(X, X), y, cv, metric="precomputed")


def test_loo_is_leave_one_out():
    X, y = blobs()
    model = KNeighborsClassifierCV([3], cv="loo").fit(X, y)
    assert model.best_score_ == pytest.approx(np.mean(model.predict(None) == y))


def test_a_k_above_the_training_rows_gets_no_score():
    X, y = blobs(12)
    with pytest.warns(FitFailedWarning, match=r"n_neighbors=\[9\]"):
        model = KNeighborsClassifierCV([9, 2], cv=3).fit(X, y)
    assert model.n_neighbors_ == 2
    with pytest.raises(ValueError, match="too few"):
        KNeighborsClassifierCV([9], cv=3).fit(X, y)


def test_plot():
    model = KNeighborsClassifierCV(KS).fit(*blobs())
    curve = model.plot().lines[0]
    np.testing.assert_array_equal(curve.get_xdata(), sorted(KS))
    assert max(curve.get_ydata()) == model.best_score_
