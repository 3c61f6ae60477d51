"""The commands, and the functions behind them."""

import contextlib
import errno
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastclf
from families import SUBJECTS
from fastclf import batch
from fastclf._names import SHORT_NAMES
from fastclf.batch import _training
from fastclf.io import _text
from fastclf.storage._values import Encoder, decode


def output(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, dtype={"prediction": str})


@pytest.fixture
def trained(table, command):
    table.to_csv("t.csv", index=False)
    assert command("train logistic t.csv -o m --scale").stdout == ""
    return command("predict m t.csv --proba").stdout


def test_every_classifier_has_a_short_name():
    assert {type(s.estimator).__name__ for s in SUBJECTS if is_classifier(s.estimator)} <= {
        *SHORT_NAMES.values()
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SHORT_NAMES)
def test_every_model_takes_categories_text_and_gaps(name, table, command):
    table.insert(
        0, "note", table.kind.map({"玫瑰": "带刺的花", "NA": "no idea", "tulip": "from a bulb"})
    )
    table.loc[::9, ["price", "颜色", "note"]] = None
    table.to_csv("t.csv", index=False, na_rep="?")
    extra = {"min-risk": '-p estimator=nb -p \'costs={"NA": {"tulip": 2}}\''}.get(name, "")
    command(f"train {name} t.csv -o m --text note --scale --label kind {extra}")
    found = output(command("predict m t.csv").stdout).prediction
    if is_classifier(fastclf.load("m").estimator):
        assert (found == table.kind).mean() > 0.85
    else:
        assert len(found) == 90
        assert found.str.isdecimal().all()


def test_the_preparation_is_the_usual_one(table, trained):
    columns = make_column_transformer((OneHotEncoder(), ["颜色"]), remainder=StandardScaler())
    X = table.iloc[:, :-1]
    reference = make_pipeline(columns, fastclf.LogisticRegression()).fit(X, table.kind)
    found = output(trained)
    assert [*found] == ["prediction", "proba_NA", "proba_tulip", "proba_玫瑰"]
    assert_allclose(found.iloc[:, 1:], reference.predict_proba(X), atol=1e-4)
    assert_array_equal(fastclf.load("m").predict(X), found.prediction)


def test_columns_are_matched_by_name_or_else_by_position(table, trained, command):
    features = table.iloc[:, :-1]
    shuffled = (
        features.iloc[:, ::-1].assign(other=1).rename(columns={"stem length": " Stem_Length"})
    )
    shouted = features.assign(颜色=features["颜色"].str.upper())
    for frame, header in (shuffled, True), (shouted, True), (features, False), (table, False):
        assert (
            command("predict m - --proba", stdin=frame.to_csv(index=False, header=header)).stdout
            == trained
        )
    one_row = features[:1].to_csv(index=False, header=False)
    assert output(command("predict m -", stdin=one_row).stdout).prediction.tolist() == ["玫瑰"]
    assert (
        command("predict m - --keep price", stdin=features[:0].to_csv(index=False)).stdout
        == "price,prediction\n"
    )
    command(
        "predict m -", "lacks the column 'price'", table.drop(columns="price").to_csv(index=False)
    )
    command("predict m -", "3 columns, but the model takes 4", "1,2,3\n4,5,6\n")


@pytest.mark.filterwarnings("default")
def test_odd_categories_are_told(table, trained, command):
    new = table.assign(颜色="black").to_csv(index=False)
    assert "'颜色' has values that training did not" in command("predict m -", stdin=new).stderr
    table.loc[2, "kind"] = "Tulip"
    assert (
        "'Tulip' and 'tulip'" in command("train nb - -o m", stdin=table.to_csv(index=False)).stderr
    )


def test_output_formats(table, trained, command, monkeypatch):
    monkeypatch.setattr(_text, "PIECE_BYTES", 1)
    pd.concat([table] * 9).to_csv("long.csv", index=False)
    expected = pd.concat([output(trained)] * 10, ignore_index=True)
    for name in ("o.csv.gz", "o.tsv", "o.parquet", "o.npy"):
        command(f"predict m long.csv t.csv --proba -o {name}")
    command("predict m long.csv t.csv -o labels.npy")
    text = {"keep_default_na": False}
    for found in (
        pd.read_csv("o.csv.gz", **text),
        pd.read_table("o.tsv", **text),
        pd.read_parquet("o.parquet"),
    ):
        pd.testing.assert_frame_equal(found, expected)
    assert_allclose(np.load("o.npy"), expected.iloc[:, 1:])
    assert_array_equal(np.load("labels.npy"), expected.prediction)
    command("predict m t.csv -o o.xlsx", ".parquet")


@pytest.mark.parametrize("name", ["o.parq", "o.tab", "O.TSV.GZ"])
def test_an_output_is_what_its_name_means_to_the_readers(trained, command, name):
    command(f"predict m t.csv --keep leaves -o {name}")
    found = pd.read_parquet(name) if "parq" in name else pd.read_table(name)
    assert [*found] == ["leaves", "prediction"]


def test_an_output_that_was_not_named_spares_a_file_beside_its_input(table, trained, command):
    table.to_parquet("t.parquet")
    before = Path("t.csv").read_bytes()
    command("predict m t.parquet -o .", "no earlier run made it")
    assert Path("t.csv").read_bytes() == before
    for options in ("", "--proba"):
        command(f"predict m t.parquet -o '*.tsv' {options}")
    assert "proba_NA" in pd.read_table("t.tsv")


def test_another_librarys_model_writes_parts(table):
    X = table[["price", "leaves"]]
    X.to_csv("t.csv", index=False)
    for depth in (1, 9):
        model = DecisionTreeClassifier(max_depth=depth).fit(X, table.kind)
        batch.predict(model, "t.csv", "out/")
        assert_array_equal(
            output(Path("out/t.csv").read_text("utf-8")).prediction, model.predict(X)
        )


def test_kept_columns_that_the_output_cannot_hold(table, trained, command):
    table.assign(tags=[["a"]] * 90).to_parquet("t.parquet")
    command("predict m t.parquet --keep tags", "nested column 'tags'")
    command("predict m t.parquet t.csv --keep leaves -o o.parquet", "'leaves' is int64")


def test_labels_with_a_final_full_stop(table, trained):
    stopped = table.assign(kind=table.kind + ".")
    assert batch.evaluate("m", stopped).as_dict() == batch.evaluate("m", table).as_dict()


def test_found_paths_and_a_notebooks_output(trained):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        batch.predict("m", Path().glob("*.csv"), proba=True)
    assert text.getvalue() == trained


def test_a_slip_matches_only_one_category():
    known = pd.DataFrame({"a": ["1", "2", "ab", "AB", "c"], "y": [*"pqrst"]})
    model = batch.train("nb", known, categorical="a")
    assert model.predict(pd.DataFrame({"a": ["2.0", "C.", "AB"]})).tolist() == [*"qts"]
    with pytest.warns(UserWarning, match="training did not"):
        assert_allclose(model.predict_proba(pd.DataFrame({"a": ["Ab", None]})), 0.2)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1\n2,1.0\n3,0\n", "both '1' and '1.0'"),
        ("05/01/2023,p\n06/01/2023,q\n", "dates such as '05/01/2023'"),
    ],
)
def test_likely_slips_in_training_are_told(command, rows, message):
    assert message in command("train nb - -o m", stdin="a,y\n" + rows).stderr


def test_text_stays_text(command):
    rows = ["=id,x,y", "007,0,=1+1", '"a,""b""",5,-1', "@A1,9,-2+3", "+1.50,14,01", "\t=2,20,1"]
    Path("t.csv").write_text("\n".join(rows))
    command("train knn t.csv -o m -p n_neighbors=1 --ignore =id --sep ,")
    assert command("predict m t.csv --keep =id --sep ,").stdout.splitlines() == [
        "'=id,prediction", "007,'=1+1", '"a,""b""",-1', "'@A1,'-2+3", "+1.50,01", "\"'\t=2\",1",
    ]  # fmt: skip


def test_evaluate(table, trained, command):
    found = output(trained).prediction
    table.loc[:5, "kind"] = "daisy"
    facts = json.loads(
        command("evaluate m - --json --plot c.png", stdin=table.to_csv(index=False)).stdout
    )
    assert facts["accuracy"] == metrics.accuracy_score(table.kind, found)
    assert (
        facts["confusion"]
        == metrics.confusion_matrix(table.kind, found, labels=facts["labels"]).tolist()
    )
    tulips = metrics.precision_recall_fscore_support(
        table.kind, found, labels=["tulip"], average=None
    )
    assert [*facts["classes"]["tulip"].values()] == [tulips[0], tulips[1], tulips[3]]
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
    assert command("evaluate m t.csv").stdout.startswith("accuracy 0.")
    command("evaluate m t.csv --label leaves", "not the model's classes")
    command("evaluate m -", "no labels", table.iloc[:, :-1].to_csv(index=False))


def test_compare(table, command):
    table.assign(price=-table.price).to_csv("t.csv", index=False)
    line = "compare t.csv --models knn,nb multinomial-nb --against sklearn --json --plot c.png"
    ours, theirs, bayes, *failed = json.loads(command(line).stdout)["results"]
    assert (ours["library"], theirs["library"], bayes["model"]) == ("fastclf", "sklearn", "nb")
    assert ours["accuracy"] == theirs["accuracy"] > 0.7
    assert min(ours["fit_seconds"], ours["predict_seconds"], ours["model_bytes"]) > 0
    assert all("egative" in entry["error"] for entry in failed)
    assert len(command("compare --models tree nb t.csv").stdout.splitlines()) == 3


def test_info(trained, command):
    facts = json.loads(command("info m --json").stdout)
    assert (facts["label"], facts["parameters"]["C"], facts["scaled"]) == ("kind", 1, True)
    assert "颜色: light blue, 红色, 绿色" in command("info m").stdout
    assert "threads: " in command("info").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train forest t.csv -o n", "There are knn"),
        ("train knn t.csv -o n -p n_neighbours=3", "Did you mean n_neighbors"),
        ("train knn t.csv -o n -p n_neighbors=many", "must be an int"),
        ("train knn t.csv -o n --label type", "no column 'type'"),
        ("train knn t.csv -o n --ignore kind", "both --ignore and --label"),
        ("train knn t.csv -o n -p n_neighbors=91", "n_samples_fit = 90"),
        ("train knn t.csv -o n --y kind", "--label"),
        ("train knn t.csv -o n --stream", "cannot train in chunks"),
        ("train svc t.csv -o n -p 'class_weight={\"rose\": 2}'", "the classes are 'NA'"),
        ("train knn missing.csv -o n", "missing.csv: No such file"),
        ("train knn t.csv -o nowhere/n", "no folder"),
        ("train knn t.csv -o t.csv", "would overwrite"),
        ("predict m t.csv -o ./t.csv", "would overwrite"),
        ("predict m t.csv -o link", "would overwrite"),
        ("evaluate m t.csv --plot m", "would overwrite"),
        ("train knn t.csv -o -", "Name a file"),
        ("train adaboost t.csv -o n -p estimator__max_depth=2", "estimator=tree"),
        *((f"predict m t.csv -o o.{end}", "go to") for end in ("ods", "parquet.gz", "csv.xz")),
        ("predict t.csv m", "not a fastclf model"),
    ],
)
def test_mistakes(trained, command, line, message):
    os.link("m", "link")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command(line, message)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_unlikely_columns_are_questioned(table, command):
    table = pd.concat([table] * 2).assign(id=[f"r{n}" for n in range(180)])
    command("train nb - -o m", "hardly the label", table.to_csv(index=False))
    command("train nb - -o m --label kind", "--ignore", table.to_csv(index=False))
    command(
        "train nb - -o m", "hardly the label", table[["leaves", "price"]][:9].to_csv(index=False)
    )
    command("train nb - -o m", "line 3: it has no label", "a,y\n1,p\n2,\n")


def test_a_model_trained_on_a_terminal_is_quiet_later(table, capsys):
    model = batch.train("transductive-svc", table, verbose=True)
    assert "reading" in capsys.readouterr().err
    model.predict(table)
    assert capsys.readouterr().err == ""


def test_parameters_that_name_labels(table):
    model = batch.train("logistic", table, parameters={"class_weight": {"NA": 0}}, scale=True)
    assert model.classes_.tolist() == ["tulip", "玫瑰"]
    assert (model.predict(table) == table.kind).sum() >= 58


def test_training_in_chunks(table, command, monkeypatch):
    (
        monkeypatch.setattr(_text, "PIECE_BYTES", 1),
        monkeypatch.setattr(_training, "_PILE_BYTES", 1 << 15),
    )
    pd.concat([table] * 20).sort_values("kind").to_csv("sorted.csv", index=False)
    whole, streamed = (batch.train("nb", "sorted.csv", stream=way) for way in (False, True))
    assert_allclose(streamed.predict_proba(table), whole.predict_proba(table))
    command("train sgd - -o m --stream --scale", stdin=Path("sorted.csv").read_bytes())
    assert batch.evaluate("m", table).accuracy > 0.85


def test_models_from_python(table, command):
    X, y = table.iloc[:, :-1], table.kind
    columns = make_column_transformer((OneHotEncoder(), ["颜色"]), remainder=StandardScaler())
    numbers, words = X[["price", "leaves"]], X["颜色"]
    for model, rows in [
        (make_pipeline(columns, fastclf.SVC()), X),
        (fastclf.NaiveBayes(), X),
        (fastclf.KNeighborsClassifier(), numbers.to_numpy()),
        (make_pipeline(TfidfVectorizer(), fastclf.MultinomialNB()), words),
    ]:
        fastclf.save(model.fit(rows, y), "m")
        pd.DataFrame(rows).rename(
            columns=lambda name: f"c{name}" if name in (0, 1) else name
        ).assign(y=y).to_csv("t.csv", index=False)
        assert_array_equal(
            output(command("predict m t.csv").stdout).prediction, model.predict(rows)
        )
        assert batch.evaluate("m", "t.csv").accuracy == model.score(rows, y)


def test_an_inconsistent_model_is_refused(table):
    model = batch.train("logistic", table, text="颜色", scale=True)
    for part, key, value in [
        ("preparation", "buckets", [np.array([1 << 20])]),
        ("preparation", "scale", np.ones(2)),
        ("schema", "numbers", [0, 1, 9]),
        ("schema", "texts", []),
        ("schema", "label", []),
        ("schema", "names", [None] * 5),
        ("preparation", "fill", np.array(["1"])),
    ]:
        encoder, broken = Encoder(), decode((e := Encoder()).encode(model, ""), e.arrays)
        getattr(broken, part)[key] = value
        with pytest.raises(ValueError, match="damaged"):
            decode(encoder.encode(broken, ""), encoder.arrays)


def test_a_bad_row_or_a_full_disk_keeps_the_earlier_output(table, trained, command, monkeypatch):
    monkeypatch.setattr(_text, "PIECE_BYTES", 1)
    Path("bad.csv").write_text(
        pd.concat([table] * 20).to_csv(index=False) + "x,1,红色,1,NA\n", "utf-8"
    )
    Path("out.parquet").write_text("earlier")
    command("predict m bad.csv -o out.parquet", "line 1802")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    command("predict m t.csv -o out.parquet", "No space left")
    assert (Path("out.parquet").read_text(), [*Path().glob(".*")]) == ("earlier", [])


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_keeps_the_earlier_output(table, trained, name):
    Path("out.csv").write_text("earlier")
    with subprocess.Popen(
        [sys.executable, "-m", "fastclf", "predict", "m", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(Path("t.csv").read_bytes())
        while not any(path.stat().st_size for path in Path().glob(".out.csv.*")):
            process.stdin.write(table.to_csv(index=False, header=False).encode() * 300)
        time.sleep(0.2)
        process.send_signal(getattr(signal, name))
        assert process.wait(60) != 0
    assert Path("out.csv").read_text() == "earlier"
    assert name == "SIGKILL" or not [*Path().glob(".*")]


@pytest.mark.parametrize(
    ("training", "options", "test", "correct"),
    [
        ("svmguide1", "svc --format libsvm -p gamma=0.25", "svmguide1.t", 2677),
        ("train_catvnoncat.h5", "knn -p n_neighbors=1", "test_catvnoncat.h5", 37),
        ("watermelon_3.csv", "nb --ignore 编号", "watermelon_3.csv", 14),
    ],
)
def test_published_results(data_file, command, training, options, test, correct):
    command(f"train {options} {data_file(training)} -o m")
    assert json.loads(command(f"evaluate m {data_file(test)} --json").stdout)["correct"] == correct
