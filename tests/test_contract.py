"""What every estimator promises."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

import fastclf
from families import SUBJECTS
from fastclf._core import workers
from fastclf.storage._values import Encoder, decode

METHODS = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.fixture(params=SUBJECTS, ids=str)
def subject(request):
    return request.param


@pytest.fixture
def estimator(subject):
    estimator = clone(subject.estimator)
    seeds = [name for name in estimator.get_params() if name.endswith("random_state")]
    return estimator.set_params(**dict.fromkeys(seeds, 0))


@pytest.fixture
def data(subject):
    return *subject.data(240, 6, 0), subject.data(50, 6, 1)[0]


@pytest.fixture
def fitted(estimator, data):
    return clone(estimator).fit(*data[:2])


def answers(model, Q):
    results = [getattr(model, name)(Q) for name in METHODS if hasattr(model, name)]
    return np.column_stack([np.column_stack(r) if isinstance(r, tuple) else r for r in results])


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def test_every_public_estimator_is_a_subject():
    public = {getattr(fastclf, name) for name in fastclf.__all__}
    estimators = {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)}
    assert estimators - {type(subject.estimator) for subject in SUBJECTS} == set()


def test_unfitted(estimator, data):
    with pytest.raises(NotFittedError):
        answers(estimator, data[2])


def test_every_parameter_is_checked(estimator, data):
    for name in estimator.get_params(deep=False):
        with pytest.raises((ValueError, TypeError), match=name):
            clone(estimator).set_params(**{name: object()}).fit(*data[:2])


def test_bad_values(subject, estimator, fitted, data):
    X, y, Q = data
    bad = {} if subject.takes_text else {np.inf: "infinity"}
    if not get_tags(estimator).input_tags.allow_nan:
        bad[np.nan] = "NaN"
    for value, message in bad.items():
        spoiled = X.astype(float)
        spoiled[-1] = value
        with pytest.raises(ValueError, match=message):
            estimator.fit(spoiled, y)
        with pytest.raises(ValueError, match=message):
            answers(fitted, spoiled)
    with pytest.raises(ValueError, match="0 sample"):
        estimator.fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="0 sample"):
        answers(fitted, Q[:0])


def test_bad_shapes(estimator, fitted, data):
    X, y, Q = data
    with pytest.raises(ValueError, match="reshape"):
        estimator.fit(X.reshape(-1, 2, 3), y)
    for wrong, message in [(Q[0], "reshape"), (Q.T, "transposed"), (Q[:, :5], "5 features")]:
        with pytest.raises(ValueError, match=message):
            answers(fitted, wrong)
    if get_tags(estimator).target_tags.required:
        with pytest.raises(ValueError, match="transposed"):
            estimator.fit(X.T, y)


def test_sparse_input(estimator, fitted, data):
    X, y, Q = data
    if not get_tags(estimator).input_tags.sparse:
        with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
            estimator.fit(sp.csr_array(X), y)
        return
    assert_same(answers(fitted, sp.csc_array(Q)), answers(fitted, Q))
    malformed = sp.csr_array(X)
    malformed.indices[-1] = 10**9
    with pytest.raises(ValueError, match="malformed"):
        estimator.fit(malformed, y)
    with pytest.raises(ValueError, match="malformed"):
        answers(fitted, malformed)


def test_a_failed_fit_keeps_the_old_model(fitted, data):
    _, y, Q = data
    before = answers(fitted, Q)
    with pytest.raises(ValueError, match=r"inconsistent|infinity|image_shape"):
        fitted.fit(np.full((7, 3), np.inf), y)
    np.testing.assert_array_equal(answers(fitted, Q), before)


def test_a_model_owns_its_data(estimator, data):
    X, y, Q = data
    before = answers(estimator.fit(X, y), Q)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(answers(estimator, Q), before)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_input_forms(estimator, fitted, data, tmp_path):
    X, y, Q = data

    def mapped(rows):
        np.save(path := tmp_path / f"{len(rows)}.npy", rows)
        return np.load(path, mmap_mode="r")

    def strided(rows):
        return np.repeat(rows, 2, axis=1)[:, ::2]

    def swapped(rows):
        return rows.astype(rows.dtype.newbyteorder())

    forms = np.asfortranarray, strided, swapped, mapped, np.ndarray.tolist
    for form in (*forms, pd.DataFrame, pl.DataFrame):
        assert_same(answers(estimator.fit(form(X), y), form(Q)), answers(fitted, Q))


def test_text_labels(estimator, fitted, data):
    if not is_classifier(estimator) or "costs" in estimator.get_params():
        pytest.skip("has no labels, or has parameters that name them")
    X, y, Q = data
    names = np.array(["ant", "bee", "猫"])
    assert list(estimator.fit(X, list(names[y])).predict(Q)) == list(names[fitted.predict(Q)])


def test_threads_and_batches_change_nothing(estimator, data, monkeypatch):
    X, y, Q = data
    expected = answers(clone(estimator).set_params(n_jobs=1).fit(X, y), Q)
    monkeypatch.setattr(workers, "INLINE_SECONDS", 0)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    assert_same(answers(estimator.fit(X, y), Q), expected)
    assert_same(np.vstack([answers(estimator, Q[i : i + 1]) for i in range(9)]), expected[:9])


def test_pickling(fitted, data, tmp_path):
    expected = answers(fitted, data[2])
    np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(fitted)), data[2]), expected)
    joblib.dump(fitted, tmp_path / "model")
    np.testing.assert_array_equal(answers(joblib.load(tmp_path / "model", "r"), data[2]), expected)


def test_saving(estimator, fitted, data, tmp_path):
    fastclf.save(fitted, path := tmp_path / "model")
    loaded = fastclf.load(path)
    np.testing.assert_array_equal(answers(loaded, data[2]), answers(fitted, data[2]))
    assert (vars(loaded).keys(), repr(loaded)) == (vars(fitted).keys(), repr(fitted))
    fastclf.save(estimator, path)
    assert_same(answers(fastclf.load(path).fit(*data[:2]), data[2]), answers(fitted, data[2]))


def damaged_arrays(array):
    """Other shapes, and indices out of range, in the same dtype: others would compile anew."""
    if array.ndim:
        yield from (array[:-1], array[..., :-1], array[:0], np.concatenate([array, array]))
    if array.dtype.kind == "i":
        yield from (array | np.iinfo(array.dtype).max // 2, ~array, array + 1)


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_model_is_refused_or_harmless(fitted, data):
    """With NUMBA_BOUNDSCHECK=1, this also finds reads that do not happen to crash."""
    encoder = Encoder()
    header, arrays, refused = encoder.encode(fitted, "model"), encoder.arrays, 0
    for position in [*range(len(arrays))][:: len(arrays) // 40 + 1]:
        for array in damaged_arrays(arrays[position]):
            try:
                model = decode(header, [*arrays[:position], array.copy(), *arrays[position + 1 :]])
            except (ValueError, TypeError, LookupError) as error:
                assert str(error) != "index is out of bounds"  # noqa: PT017
                refused += 1
                continue
            with contextlib.suppress(ValueError):
                answers(model, data[2])
    assert refused


def test_predicting_rebinds_nothing(fitted, data):
    before = dict(vars(fitted))
    answers(fitted, data[2])
    assert vars(fitted).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(fitted).items())


def test_pipeline_in_a_parallel_grid_search(estimator, data):
    if not hasattr(estimator, "score"):
        pytest.skip("has no score")
    pipeline = make_pipeline(FunctionTransformer(), estimator)
    grid = {"functiontransformer__func": [None, np.abs]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(*data[:2])
        for n_jobs in (1, 2)
    )
    assert_same(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])


def test_eight_calling_threads(estimator, fitted, data, monkeypatch):
    X, y, Q = data
    monkeypatch.setattr(workers, "INLINE_SECONDS", 0)
    with ThreadPoolExecutor(8) as pool:
        own = pool.map(lambda _: answers(clone(estimator).fit(X, y), Q), range(8))
        shared = pool.map(lambda _: answers(fitted, Q), range(16))
        for result in [*own, *shared]:
            assert_same(result, answers(fitted, Q))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork(estimator, data, monkeypatch):
    X, y, Q = data
    monkeypatch.setattr(workers, "INLINE_SECONDS", 0)
    expected = answers(estimator.fit(X, y), Q)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(answers(estimator.fit(X, y), Q), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_progress_bar(estimator, data, capsys):
    X, y, Q = data
    answers(estimator.fit(X, y), Q)
    assert capsys.readouterr() == ("", "")
    answers(estimator.set_params(verbose=True).fit(X, y), Q)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "/s]" in shown.err or "s/" in shown.err


@posix_only
@pytest.mark.filterwarnings("default::pytest.PytestUnraisableExceptionWarning")  # see `press`
def test_ctrl_c_stops_a_long_call(subject, estimator, fitted, data):
    if subject.slow is None:
        pytest.skip("has no long calls")
    call, threads = subject.slow(estimator), threading.active_count()
    ended = threading.Event()

    def press():
        """Again and again, since Python drops one that falls in a finaliser or a callback."""
        seconds = 0.5
        while not ended.wait(seconds):
            os.kill(os.getpid(), signal.SIGINT)
            seconds = 5

    # A shell starts background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    (user := threading.Thread(target=press)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        ended.set()
        user.join()
        signal.signal(signal.SIGINT, handler)
    for _ in range(100):
        if threading.active_count() > threads:
            time.sleep(0.05)
    assert threading.active_count() <= threads
    assert_same(answers(clone(fitted).fit(*data[:2]), data[2]), answers(fitted, data[2]))
