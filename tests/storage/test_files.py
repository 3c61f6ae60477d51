import datetime
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import compose, decomposition, impute, preprocessing
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

import fastclf
from families import blobs
from fastclf import KNeighborsClassifier, ModelFileError, load, save
from fastclf.storage import _classes, _files

X, y = blobs(60, 4)
FRAME = pd.DataFrame(
    {"size": X[:, 0], "gaps": np.where(y, X[:, 1], np.nan), "colour": [*"rg"] * 30}
)
TEXTS = [f"{['free cash', 'the 会议 is', 'dear sir'][label]} w{i % 7}" for i, label in enumerate(y)]


@pytest.fixture
def path(tmp_path):
    save(KNeighborsClassifier().fit(X, y), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    """change(header, members) edits them in place."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop("model.json"))
    change(header, members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in {"model.json": json.dumps(header), **members}.items():
            archive.writestr(name, content)


def columns(*transformers, **options):
    return compose.make_column_transformer(*transformers, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("step", "data"),
    [
        *((getattr(preprocessing, f"{n}Scaler")(), X) for n in ("Standard", "MinMax", "Robust")),
        (preprocessing.MaxAbsScaler(), sp.csr_array(X)),
        (preprocessing.PowerTransformer(), X),
        (preprocessing.QuantileTransformer(random_state=np.random.RandomState(1)), X),
        (preprocessing.KBinsDiscretizer(), X),
        (make_union(decomposition.PCA(2), preprocessing.PolynomialFeatures()), X),
        (impute.SimpleImputer(add_indicator=True), FRAME[["size", "gaps"]]),
        (preprocessing.OneHotEncoder(min_frequency=2), FRAME),
        (preprocessing.OrdinalEncoder(encoded_missing_value=-1), FRAME),
        (columns((preprocessing.TargetEncoder(), FRAME.columns[2:])), FRAME),
        (columns((preprocessing.Normalizer(), slice(0, 2)), remainder="passthrough"), X),
        (
            columns(
                (impute.SimpleImputer(), compose.make_column_selector(dtype_include=np.number)),
                (preprocessing.OneHotEncoder(), ["colour"]),
            ),
            FRAME,
        ),
        (text.TfidfVectorizer(stop_words=["the"], ngram_range=(1, 2)), TEXTS),
        (make_pipeline(text.CountVectorizer(), decomposition.TruncatedSVD()), TEXTS),
        (text.HashingVectorizer(analyzer="char"), TEXTS),
        (DictVectorizer(), [{"word": line, "length": len(line)} for line in TEXTS]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_pipelines(step, data, path):
    model = make_pipeline(step, KNeighborsClassifier(weights="distance")).fit(data, y)
    save(model, path)
    loaded = load(path)
    assert repr(loaded[1]) == repr(model[1])
    found, right = (each[1].kneighbors(each[0].transform(data)) for each in (loaded, model))
    np.testing.assert_array_equal(found, right)


@pytest.mark.parametrize("wrapper", [OneVsOneClassifier, OneVsRestClassifier])
def test_wrappers_and_splitters(wrapper, path):
    model = wrapper(fastclf.KNeighborsClassifierCV(range(1, 4), cv=StratifiedKFold(3))).fit(X, y)
    save(model, path)
    np.testing.assert_array_equal(load(path).predict(X + 0.5), model.predict(X + 0.5))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["01", "1", "猫\ud800"], object),
        np.array(["a", "NA", "=1"]),
        np.array([b"a", b"b", b"c"]),
        np.array([False, True, True]),
        np.array([2**70, 1, -1], object),
        np.array([Decimal("1.10"), Decimal(2), Decimal(3)]),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
        np.array(["2020-01", "2021-01", "2022-01"], "datetime64[ns]"),
        np.array([np.int8(1), np.float32(2), 3], object),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_keep_their_type(labels, path):
    model = KNeighborsClassifier().fit(X, labels[y])
    save(model, path)
    assert repr(load(path).predict(X).tolist()) == repr(model.predict(X).tolist())
    assert load(path).classes_.dtype == model.classes_.dtype


def test_every_listed_class_exists():
    for module, names in _classes._LISTED.items():
        for name in names.split():
            assert _classes.name_of(_classes.class_named(f"{module}.{name}")) == f"{module}.{name}"


def test_numpy_can_open_it(path):
    with np.load(path, allow_pickle=False) as members:
        assert json.loads(members["model.json"])["version"] == _files.FORMAT_VERSION
        assert any(np.array_equal(members[name], X) for name in members)


class Subclass(KNeighborsClassifier): ...


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsClassifier(weights=np.sqrt), "KNeighborsClassifier.weights .* callable 'sqrt'"),
        (make_pipeline(text.TfidfVectorizer(tokenizer=len)), "TfidfVectorizer.tokenizer .* 'len'"),
        (make_pipeline(DecisionTreeClassifier()), "class sklearn.*DecisionTreeClassifier"),
        (Subclass(), "class .*Subclass"),
        (text.CountVectorizer(input="filename"), "input='content'"),
        ("model.npz", "estimator first"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(model, message, path):
    before = path.read_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        save(model, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_old_file(fault, path, monkeypatch):
    def fail(*_, **__):
        raise fault

    before = path.read_bytes()
    monkeypatch.setattr(_files.npy, "write_array", fail)
    with pytest.raises(fault):
        save(load(path), path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["model"])


@pytest.mark.skipif(os.name != "posix", reason="needs permissions and links")
def test_saving_keeps_permissions_and_links(path):
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    save(KNeighborsClassifier(7), link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, load(path).n_neighbors) == (0o640, 7)


def test_paths_that_cannot_be_written(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        save(KNeighborsClassifier(), tmp_path / "missing" / "model")
    with pytest.raises(IsADirectoryError):
        save(KNeighborsClassifier(), tmp_path)


def test_truncated_and_foreign_files(path):
    whole = path.read_bytes()
    np.savez(arrays := io.BytesIO(), X=X)
    cut = [whole[:length] for length in range(0, len(whole), 97)]
    for content in [*cut, pickle.dumps(load(path)), arrays.getvalue()]:
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="damaged, or is not a fastclf model"):
            load(path)


def test_no_changed_byte_changes_the_model(path):
    whole, expected, refused = path.read_bytes(), pickle.dumps(load(path)), 0
    for position in range(0, len(whole), 5):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            assert pickle.dumps(load(path)) == expected
        except ModelFileError:
            refused += 1
    assert refused > len(whole) / 5 * 0.9


def _npy(header):
    np.lib.format.write_array_header_1_0(out := io.BytesIO(), {"fortran_order": False, **header})
    return out.getvalue()


def _attribute(name, value):
    return lambda header, _: header["model"]["object"][1].update({name: value})


def _member(content=bytes(8), **header):
    return lambda _, members: members.update({"0.npy": _npy(header) + content})


_RANDOM = {"tuple": ["MT19937", [1] * 624, 10**9, 0, 0.0]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=99), "version 99.*upgrade"),
        (lambda header, _: header.update(arrays=10**15), "no item"),
        (lambda header, _: header.update(model=3), "no estimator"),
        (_attribute("p", {"object": ["os.system", {}]}), "'os.system' is not"),
        (_attribute("p", {"object": ["fastclf.save", {}]}), "'fastclf.save' is not"),
        (_attribute("p", {"eval": ["1"]}), "not a kind of value"),
        (_attribute("p", {"random state": [_RANDOM]}), "position"),
        (_attribute("predict", 1), "attribute 'predict'"),
        (_attribute("vocabulary_", {"dict": [["a"], [9]]}), "vocabulary"),
        (_member(descr="<f8", shape=(10**12,)), "has 8 bytes"),
        (_attribute("p", {"range": [0, 2**40, 1]}), "too long"),
        (_attribute("p", {"frame": [0, *[{"range": [0, 10**6, 1]}] * 2]}), "no array"),
        (_attribute("n_features_in_", None), "whole number"),
        (_member(b"", descr="<f8", shape=(10**12, 0)), "empty rows"),
        (_member(descr="|O", shape=(1,)), "dtype object"),
    ],
)
def test_altered_files(change, message, path):
    rewrite(path, change)
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_compressed_members_are_refused(path):
    rewrite(path, lambda *_: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFileError, match="compressed"):
        load(path)


def test_a_parameter_that_a_file_lacks_has_its_default(path):
    rewrite(path, lambda header, _: header["model"]["object"][1].pop("weights"))
    assert load(path).get_params() == KNeighborsClassifier().get_params()


def test_a_model_of_millions_of_sparse_columns(path):
    (data := path.with_name("wide.svm")).write_text("a 1:1\nb 3000000:1\n")
    save(fastclf.batch.train("knn", data, parameters={"n_neighbors": 1}), path)
    assert load(path).predict(data).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("step", "data", "name", "value"),
    [
        (text.HashingVectorizer(), TEXTS, "n_features", 0),
        (preprocessing.PolynomialFeatures(), X, "_max_degree", 2**31),
    ],
)
def test_values_that_scikit_learn_would_not_survive(step, data, name, value, path):
    save(step.fit(data), path)
    rewrite(path, _attribute(name, value))
    with pytest.raises(ModelFileError, match=name):
        load(path)


def test_altered_files_do_not_crash_hang_or_fill_the_memory():
    script = Path(__file__).with_name("alterations.py")
    paths = os.pathsep.join(map(str, script.parents[1:3]))
    settings = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, script, "12"], env=settings, capture_output=True, encoding="utf-8"
    )
    assert run.returncode == 0, run.stdout[-200:] + run.stderr[-2000:]
    assert min(run.stdout.count(word) for word in ("-> refused", "-> works")) > 100
