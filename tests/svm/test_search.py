import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit

from fastclf import SVC, SVCCV
from svm_twins import overlapping

CS = [10, 0.1, 1]


def assert_as_grid_search(X, y, gammas, kernels, cv=3, scoring=None, fitting=None, **shared):
    shared, fitting = {"tol": 1e-5} | shared, fitting or {}
    grid = [
        {"kernel": [kernel], "C": CS} | ({} if kernel == "linear" else {"gamma": gammas})
        for kernel in kernels
    ]
    theirs = GridSearchCV(SVC(**shared), grid, cv=cv, scoring=scoring).fit(X, y, **fitting)
    ours = SVCCV(CS, gammas, kernels, cv, scoring=scoring, **shared).fit(X, y, **fitting)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-9)
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": "balanced", "scoring": "f1_macro"},
        {"cv": ShuffleSplit(2, random_state=0), "break_ties": True},
        {"cv": GroupKFold(3), "fitting": {"groups": np.arange(150) % 7}},
        {"fitting": {"sample_weight": 1 + np.arange(150) % 3}},
        {"cache_size": 0.05},
    ],
    ids=lambda options: " ".join(options),
)
def test_picks_what_grid_search_picks(classes, options):
    X, y = overlapping(150, 4, classes)
    assert_as_grid_search(X, y, ["scale", 0.03], ["linear", "rbf"], **options)


@pytest.mark.parametrize("form", [np.float32, sp.csr_array])
def test_wide_rows_share_their_distances(form):
    X, y = overlapping(420, 300, 3)
    X = X + 6 * np.random.default_rng(0).normal(size=X.shape)
    assert_as_grid_search(form(X), y, [3e-5, 1e-4], ["rbf"], tol=1e-4)


def test_a_scorer_of_margins():
    assert_as_grid_search(*overlapping(100), [0.1], ["poly", "rbf"], scoring="roc_auc")


def test_a_class_that_a_fold_lacks():
    X, y = overlapping(90, 4, 3)
    y[:5] = 3
    assert_as_grid_search(X, y, [0.1], ["rbf"], cv=KFold(3))


def test_default_gammas_follow_the_scale_of_the_data():
    X, y = overlapping(90)
    small, large = (SVCCV(kernels=["rbf"], probability=True).fit(X * by, y) for by in (1, 1024))
    assert small.best_params_["gamma"] == pytest.approx(large.best_params_["gamma"] * 1024**2)
    assert_array_equal(small.predict(X), small.predict_proba(X).argmax(axis=1))


def test_rounding_along_the_path_frees_no_variable_at_its_bound():
    X, y = load_iris(return_X_y=True)
    Cs = np.logspace(-3, 3, 20)[:17]
    ours = SVCCV(Cs, [1e-5], ["rbf"]).fit(X, y).cv_results_
    theirs = GridSearchCV(SVC(gamma=1e-5), {"C": Cs}).fit(X, y).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.01)


def test_a_large_heat_map_has_no_overlapping_ticks():
    from matplotlib.figure import Figure

    values = np.logspace(-5, 1, 30)
    model = SVCCV(values, values, cv=2).fit(*overlapping(20))
    ax = model.plot(Figure(layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        first, second = (label.get_window_extent() for label in labels[:2])
        assert not first.overlaps(second)


def test_heat_map():
    from matplotlib.figure import Figure

    model = SVCCV(CS, [0.1, "scale"]).fit(*overlapping(90))
    ax = model.plot(Figure().subplots())
    labels = [label.get_text() for label in ax.get_xticklabels()]
    assert labels == ["linear", "rbf\n0.1", "rbf\nscale"]
    assert_array_equal(
        ax.images[0].get_array()[:, 0], model.cv_results_["mean_test_score"][[1, 2, 0]]
    )


def test_bad_searches():
    X, y = overlapping(60)
    with pytest.raises(ValueError, match="more than one class"):
        SVCCV(cv=[(np.flatnonzero(y), np.arange(9))]).fit(X, y)
    with pytest.raises(ValueError, match="needs probabilities"):
        SVCCV(scoring="neg_log_loss", probability=True).fit(X, y)
    with pytest.raises(ValueError, match="Cs"):
        SVCCV([]).fit(X, y)
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(max_iter=2).fit(X, y)
    assert "search did not converge" in str(caught[0].message)
