"""Every index gives, bit for bit, what measuring all pairs gives."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import twins
from fastclf import KNeighborsClassifier, NearestNeighbors
from fastclf._core import workers
from fastclf._engines.pairwise import choice, dense, frames, search
from fastclf._engines.pairwise.copies import ThinnedIndex
from fastclf._engines.pairwise.sparse import SparseIndex
from fastclf._engines.pairwise.tree import TreeIndex
from fastclf.kernels import tiles

pytestmark = pytest.mark.vectors

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]


def assert_exact(model, X, Q, k, metric="euclidean"):
    expected = twins.nearest(twins.distances(Q, X, metric), k)
    for found, right in zip(model.kneighbors(Q, k), expected, strict=True):
        np.testing.assert_array_equal(found, right)


def assert_exact_in_radius(model, X, Q, k, metric):
    table = twins.distances(Q, X, metric)
    radii = twins.nearest(table, k)[0][:, -1]
    for own, radius, found, rows in zip(
        table, radii, *model.radius_neighbors(Q, radii), strict=True
    ):
        np.testing.assert_array_equal(rows, np.flatnonzero(own <= radius))
        np.testing.assert_array_equal(found, own[rows])


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=120)
@given(twins.training_and_queries(), st.sampled_from([1, 3, 10, 150]))
def test_dense_rows(metric, rows, k):
    X, Q = rows
    model, k = NearestNeighbors(metric=metric).fit(X), min(k, len(X))
    assert_exact(model, X, Q, k, metric)
    assert_exact_in_radius(model, X, Q, k, metric)


@pytest.mark.parametrize("metric", METRICS)
@given(twins.training_and_queries(), st.sampled_from([1, 3, 10]), twins.seeds)
def test_sparse_rows(metric, rows, k, seed):
    rng = np.random.default_rng(seed)
    X, Q = (part * (rng.random(part.shape) < rng.choice([0.02, 0.3])) for part in rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "dense_if_faster", lambda rows, _: rows)
        model, k = NearestNeighbors(metric=metric).fit(sp.csr_array(X)), min(k, len(X))
    assert isinstance(model._derived, SparseIndex)
    assert_exact(model, X, Q, k, metric)
    assert_exact_in_radius(model, X, Q, k, metric)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("width", [9, 64, 203])
@pytest.mark.parametrize("scale", [1, 1e-170])
def test_sparse_rows_that_are_mostly_wanted(metric, width, scale, monkeypatch):
    """They are measured all at once, unless their squares vanish."""
    monkeypatch.setattr(choice, "dense_if_faster", lambda rows, _: rows)
    X, Q = np.split(
        scale * twins.KINDS["mostly zeros"](np.random.default_rng(9), (1120, width)), [1100]
    )
    sparse, dense = (
        NearestNeighbors(metric=metric).fit(form(X)) for form in (sp.csr_array, np.array)
    )
    np.testing.assert_array_equal(sparse.kneighbors(Q, 400), dense.kneighbors(Q, 400))
    if scale == 1:
        assert_exact_in_radius(sparse, X, Q, 550, metric)


@pytest.mark.parametrize("p", [0.5, 1.5, 2.7, 3, 20])
@pytest.mark.parametrize("width", [3, 40])
def test_minkowski(p, width):
    X, Q = np.split(np.random.default_rng(0).normal(size=(900, width)), [800])
    right = twins.nearest(twins.distances(Q, X, "minkowski", p), 4)
    found = NearestNeighbors(p=p).fit(X).kneighbors(Q, 4)
    np.testing.assert_array_equal(found[1], right[1])
    np.testing.assert_allclose(found[0], right[0], rtol=1e-13)


@pytest.mark.parametrize("kind", twins.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_through_a_projection(kind, metric, monkeypatch):
    """The projection is forced, also on rows that it does not suit."""
    monkeypatch.setattr(dense.DenseIndex, "_projection_may_pay", lambda *_: True)
    monkeypatch.setattr(dense.Projection, "surviving_share", lambda *_: 0)
    X, Q = np.split(twins.KINDS[kind](np.random.default_rng(1), (1440, 210)), [1400])
    model = NearestNeighbors(metric=metric).fit(X)
    assert_exact(model, X, Q, 5, metric)
    assert model._derived.shortcut.projection


@pytest.mark.parametrize("kind", twins.KINDS)
@pytest.mark.parametrize("width", [3, 7, 20])
def test_many_rows(kind, width):
    """Enough rows and queries for deep trees, coarse codes and full lists."""
    X, Q = np.split(twins.KINDS[kind](np.random.default_rng(2), (17_300, width)), [17_000])
    model = NearestNeighbors().fit(X)
    assert isinstance(model._derived, TreeIndex) == (width < 20)
    right = twins.nearest(twins.distances(Q[:12], X), 6)
    for found, expected in zip(model.kneighbors(Q, 6), right, strict=True):
        np.testing.assert_array_equal(found[:12], expected)


@pytest.mark.parametrize("kind", twins.KINDS)
@pytest.mark.parametrize("width", [17, 64, 150])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_too_few_queries_for_a_tile(kind, width, metric):
    X = twins.KINDS[kind](np.random.default_rng(7), (2503, width))
    X, Q = X[2:], X[[0, -1]]  # the last rows' codes are read in another way
    model = NearestNeighbors(metric=metric).fit(X)
    for query in Q[:, None]:
        assert_exact(model, X, query, 4, metric)
        assert_exact_in_radius(model, X, query, 400, metric)


@pytest.mark.parametrize("k", [1, 32, 33])
def test_rows_that_repeat(k):
    X, Q = np.split((np.random.default_rng(8).random((2600, 20)) < 0.04) / 3, [2500])
    model = NearestNeighbors().fit(X)
    assert isinstance(model._derived, ThinnedIndex)
    assert_exact(model, X, Q, k)
    assert_exact_in_radius(model, X, Q, k, "euclidean")
    table = twins.distances(X[:200], X)
    np.fill_diagonal(table, np.inf)
    np.testing.assert_array_equal(model.kneighbors(None, k)[1][:200], twins.nearest(table, k)[1])


@pytest.mark.parametrize("folds", [3, 700])
@pytest.mark.parametrize("k", [1, 9])
def test_rows_that_repeat_across_folds(folds, k):
    rng = np.random.default_rng(13)
    X, weights = (rng.random((2100, 20)) < 0.02) / 3, rng.random(2100) < 0.7
    fold = np.sort(rng.integers(folds, size=2100, dtype=np.int32))
    search = KNeighborsClassifier().fit(X, fold % 2, weights)._search(None, fold)
    assert search.within.narrowed(k, 2100, search.groups, search.workers).count < 1400
    table = np.where((fold[:, None] == fold) | ~weights, np.inf, twins.distances(X, X))
    np.testing.assert_array_equal(search.all_nearest(k), twins.nearest(table, k))


@pytest.mark.parametrize("kind", twins.KINDS)
@pytest.mark.parametrize("term", [tiles.WordProducts, tiles.CoarseCodeProducts])
@pytest.mark.parametrize(("metric", "width"), [("euclidean", 1100), ("cosine", 97)])
def test_through_other_codes(kind, term, metric, width, monkeypatch):
    """They are forced, also on rows that they do not suit."""
    if term is tiles.CoarseCodeProducts and not tiles.HAS_COARSE_TILE:
        pytest.skip("this vector path has no coarse codes")
    monkeypatch.setattr(dense, "_FEWEST_FORECAST", 1)
    monkeypatch.setattr(dense, "_LEAST_FORECAST_WORK", 0)
    monkeypatch.setattr(dense, "scanning_costs", lambda *_: {term: 0})
    X, Q = np.split(twins.KINDS[kind](np.random.default_rng(14), (530, width)), [500])
    model = NearestNeighbors(metric=metric).fit(X)
    assert_exact(model, X, Q, 3, metric)
    assert_exact_in_radius(model, X, Q, 9, metric)
    assert model._derived.shortcut or len(model._derived.words.codes)


def test_wide_noise_gets_finer_codes():
    X, Q = np.split(np.random.default_rng(15).normal(size=(856, 3000)), [600])
    model = NearestNeighbors().fit(X)
    model.kneighbors(Q)
    assert model._derived.words.codes.shape == X.shape


@pytest.mark.parametrize("kind", ["extreme bytes", "offset"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_100_000_features(kind, metric):
    X, Q = np.split(twins.KINDS[kind](np.random.default_rng(3), (30, 100_000)), [12])
    X[0], X[1], Q[0] = X.min(), X.max(), X.max()
    table = np.array([np.linalg.norm(X - q, 2 - (metric == "manhattan"), 1) for q in Q * 1.0])
    found = NearestNeighbors(metric=metric).fit(X).kneighbors(Q, 12)
    np.testing.assert_array_equal(found, twins.nearest(table, 12))


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-530, 2.0**530, 2.0**1000])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_squares_that_leave_float64(width, scale, form, monkeypatch):
    monkeypatch.setattr(choice, "dense_if_faster", lambda rows, _: rows)
    X, Q = np.split(np.random.default_rng(4).normal(size=(340, width)), [300])
    for metric, factor in [("euclidean", scale), ("cosine", 1)]:
        right = twins.nearest(twins.distances(Q, X, metric), 3)
        found = NearestNeighbors(metric=metric).fit(form(X * scale)).kneighbors(Q * scale, 3)
        np.testing.assert_array_equal(found[1], right[1])
        np.testing.assert_allclose(found[0] / factor, right[0], rtol=1e-13, atol=1e-15)


def test_a_distance_beyond_float64_is_an_error():
    with pytest.raises(ValueError, match="overflows"):
        NearestNeighbors(n_neighbors=1).fit([[1.5e308]]).kneighbors([[-1.5e308]])


@pytest.mark.parametrize("width", [3, 50])
@pytest.mark.parametrize("n_queries", [1, 400])
def test_threads_and_batches_change_nothing(width, n_queries, monkeypatch):
    rows = np.random.default_rng(5).integers(3, size=(6000 + n_queries, width))
    X, Q = np.split(rows, [6000])
    monkeypatch.setattr(workers, "INLINE_SECONDS", 0)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    monkeypatch.setattr(search, "_BATCH_NEIGHBOURS", 900)
    monkeypatch.setattr(search, "_RADIUS_SLOTS", 9000)
    monkeypatch.setattr(search, "_FIRST_RADIUS_ROOM", 10)
    model = NearestNeighbors().fit(X)
    assert_exact(model, X, Q, 7)
    assert_exact_in_radius(model, X, Q, 100, "euclidean")


@pytest.mark.parametrize("width", [14, 40])
@pytest.mark.parametrize("n_queries", [8, 30])
def test_threads_that_share_the_rows_may_take_different_filters(width, n_queries, monkeypatch):
    monkeypatch.setattr(workers, "INLINE_SECONDS", 0)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 4)
    climb = dense.DenseIndex._climb

    def unfiltered_at_times(index, request, ladder):
        climb(index, request._replace(expected=index.count * bool(request.share.start)), ladder)

    monkeypatch.setattr(dense.DenseIndex, "_climb", unfiltered_at_times)
    monkeypatch.setattr(search.Search, "_blocks", lambda *_: ([slice(0, n_queries)], 3, 1.0))
    X, Q = np.split(np.random.default_rng(16).lognormal(size=(6001 + n_queries, width)), [6001])
    assert_exact(NearestNeighbors(metric="manhattan").fit(X), X, Q, 5, "manhattan")


@given(twins.training_and_queries(counts=(2, 49, 300)), st.sampled_from([np.asarray, sp.csr_array]))
def test_leaving_one_out(rows, form):
    X, k = rows[0], min(4, len(rows[0]) - 1)
    table = twins.distances(X, X)
    np.fill_diagonal(table, np.inf)
    found = NearestNeighbors().fit(form(X)).kneighbors(None, k)
    np.testing.assert_array_equal(found, twins.nearest(table, k))


def test_two_billion_sparse_features():
    rng = np.random.default_rng(6)
    narrow = sp.random_array((300, 64), density=0.05, format="csr", rng=rng)
    columns = np.arange(64) * (16 << 21) + np.arange(64) % 16
    wide = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (300, 2**31 - 1))
    table = twins.distances(narrow[20:].toarray(), narrow[:20].toarray())
    found = NearestNeighbors().fit(wide[:20]).kneighbors(wide[20:], 3)
    np.testing.assert_array_equal(found, twins.nearest(table, 3))


def test_a_search_after_ctrl_c_is_exact(monkeypatch):
    """A large k thins repeated rows anew, which must not use the threads of an earlier call."""
    X, Q = np.split((np.random.default_rng(8).random((4100, 20)) < 0.02) / 3, [4000])
    model = NearestNeighbors().fit(X)
    monkeypatch.setattr(workers, "INLINE_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(frames, "encode", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            model.kneighbors(Q, 40)
    monkeypatch.setattr(frames, "encode", encode := Mock(wraps=frames.encode))
    assert_exact(model, X, Q, 40)
    # Codes that were skipped are stale memory, which gives the right answer at times.
    assert any(len(call.args[0].rows) > len(Q) for call in encode.call_args_list)


@pytest.mark.parametrize("k", [20, 21, 32, 33, 64, 65, 500, 1500])
@pytest.mark.parametrize("kind", ["normal", "bools", "duplicates", "heavy tails"])
@pytest.mark.parametrize("width", [3, 100])
def test_many_neighbours_in_order(k, kind, width):
    X, Q = np.split(twins.KINDS[kind](np.random.default_rng(9), (1509, width)), [1500])
    model, table = NearestNeighbors().fit(X), twins.distances(Q, X)
    assert_exact(model, X, Q, k)
    radii = twins.nearest(table, k)[0][:, -1]
    found = model.radius_neighbors(Q, radii, sort_results=True)[1]
    for own, radius, rows in zip(table, radii, found, strict=True):
        np.testing.assert_array_equal(rows, own.argsort(kind="stable")[: (own <= radius).sum()])


@pytest.mark.parametrize("hits", [63, 64, 65])
@pytest.mark.parametrize("width", [1, 20])
def test_a_radius_that_fills_its_room(hits, width, monkeypatch):
    monkeypatch.setattr(search, "_RADIUS_SLOTS", 64)
    monkeypatch.setattr(search, "_FIRST_RADIUS_ROOM", 64)
    X, Q = np.split(np.random.default_rng(10).normal(size=(303, width)), [300])
    assert_exact_in_radius(NearestNeighbors().fit(X), X, Q, hits, "euclidean")


@pytest.mark.parametrize("k", [3, 21, 150])
def test_a_function_may_give_any_sign(k):
    table = np.random.default_rng(11).choice([-np.inf, -2, -1, -0.0, 0, 1, 1e308], (4, 200))
    rows = np.arange(200)[:, None]
    model = NearestNeighbors(metric=lambda a, b: table[int(a[0]), int(b[0])]).fit(rows)
    np.testing.assert_array_equal(model.kneighbors(rows[:4], k), twins.nearest(table, k))


def test_a_huge_k_takes_bounded_memory(monkeypatch):
    X = np.random.default_rng(12).random((400_000, 16), np.float32)
    model = NearestNeighbors().fit(X)
    model.kneighbors(X[:8], 1)  # compiles
    monkeypatch.setattr(search, "_WORKING_BYTES", 12 << 20)
    tracemalloc.start()
    try:
        model.kneighbors(X[:8], 30_000)
        assert tracemalloc.get_traced_memory()[1] < 28 << 20
    finally:
        tracemalloc.stop()
