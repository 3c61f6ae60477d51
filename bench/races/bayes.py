import os
import shutil
import subprocess
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from bench import data
from bench.race import Data, Race, Result, UnavailableError, estimator, one_by_one

WEKA_AODE = ["weka.classifiers.bayes.AODE"]
WEKA_TAN = ["weka.classifiers.bayes.BayesNet", "-D"]  # without its AD-tree, which is slower
WEKA_TAN += ["-Q", "weka.classifiers.bayes.net.search.local.TAN"]
ANALYSIS = "sklearn.discriminant_analysis"


@cache
def connect4():
    cells = np.loadtxt(data.data_file("connect-4.tsv.gz"), np.int64, skiprows=1)
    cells = np.random.default_rng(0).permutation(cells)
    X, y = np.ascontiguousarray(cells[:, :-1]), cells[:, -1].copy()
    return Data(X[:50_000], y[:50_000], X[50_000:], y[50_000:])


def small_connect4():
    X, y, _, _ = connect4()
    return Data(X[:150], y[:150], X[:150], y[:150])


def mushrooms():
    """A pandas frame of text."""
    import pandas as pd

    table = pd.read_csv(data.data_file("agaricus-lepiota.data"), header=None).add_prefix("c")
    y, test = table.pop("c0").to_numpy(str), np.arange(len(table)) % 3 == 0
    return Data(table[~test], y[~test], table[test], y[test])


def mixed_table(rows=100_000):
    """A pandas frame with five columns of numbers and five of text."""
    import pandas as pd

    X, y, _, _ = data.normal_points(rows, 0, 10)
    words = np.array(["north", "south", "east", "west"])
    table = pd.DataFrame(X).add_prefix("c")
    for name in table.columns[1::2]:
        table[name] = words[np.digitize(table[name], [-1, 0, 1])]
    return Data(table, y, table, y)


def by_weka(options):
    def prepare(given):
        jar = Path(os.environ.get("FASTCLF_WEKA", "/usr/share/java/weka.jar"))
        if not (jar.exists() and shutil.which("javac")):
            raise UnavailableError("needs a JDK, and Weka 3.6 in the file FASTCLF_WEKA")
        tables = np.c_[given.X, given.y], np.c_[given.Q, given.truth]
        values = [",".join(map(str, range(top + 1))) for top in np.vstack(tables).max(axis=0)]
        lines = [f"@attribute a{j} {{{listed}}}" for j, listed in enumerate(values)]
        header = "\n".join(["@relation race", *lines, "@data"])

        @cache  # the program repeats the fit itself
        def run():
            with tempfile.TemporaryDirectory() as folder:
                paths = Path(folder, "train.arff"), Path(folder, "test.arff")
                for path, table in zip(paths, tables, strict=True):
                    np.savetxt(path, table, "%d", ",", header=header, comments="")
                program = Path(__file__).with_name("TimeWeka.java")
                command = ["java", "-cp", jar, program, *paths, *options]
                seconds, *labels = subprocess.check_output(command, text=True).split()
            return Result(np.array(labels, int), seconds=float(seconds))

        return run

    return prepare


def fit_only(path):
    def prepare(given):
        kind = resolve_name(path)

        def run():
            start = time.perf_counter()
            model = kind().fit(given.X, given.y)
            seconds = time.perf_counter() - start
            return Result(model.predict(given.Q), seconds=seconds)

        return run

    return prepare


def by_encoder(given):
    """What a table needs in scikit-learn: an encoder, and a model for each kind of column."""
    from sklearn.naive_bayes import CategoricalNB, GaussianNB
    from sklearn.preprocessing import OrdinalEncoder

    numeric = given.X.select_dtypes("number").columns
    text = given.X.columns.difference(numeric)

    def run():
        encoder = OrdinalEncoder(dtype=np.int64)
        model = CategoricalNB().fit(encoder.fit_transform(given.X[text]), given.y)
        joint = model.predict_joint_log_proba(encoder.transform(given.Q[text]))
        if len(numeric):
            normals = GaussianNB().fit(given.X[numeric], given.y)
            joint += normals.predict_joint_log_proba(given.Q[numeric]) - model.class_log_prior_
        return model.classes_[joint.argmax(axis=1)]

    return run


def naive(name, what, load, target=2, entrant=estimator):
    peers = {"scikit-learn": entrant(f"sklearn.naive_bayes.{name}")}
    return Race(f"{name}, {what}", load, entrant(f"fastclf.{name}"), peers, target, {}, 0.99)


def one_query(name, what, load):
    return naive(
        name, f"one query at a time, {what}", data.first(load, None, 100), entrant=one_by_one
    )


def table(what, load):
    ours = estimator("fastclf.NaiveBayes")
    return Race(f"NaiveBayes, {what}", load, ours, {"scikit-learn": by_encoder}, 2, {}, 0.99)


def gaussian(covariance, what, load):
    peer = {
        "full": estimator(f"{ANALYSIS}.QuadraticDiscriminantAnalysis", solver="eigen"),
        "shared": estimator(f"{ANALYSIS}.LinearDiscriminantAnalysis", solver="lsqr"),
    }[covariance]
    ours = estimator("fastclf.GaussianBayes", covariance)
    name = f"GaussianBayes, {covariance} covariance, {what}"
    return Race(name, load, ours, {"scikit-learn": peer}, 2, {}, 0.99)


def against_weka(name, options, target):
    ours, peers = fit_only(f"fastclf.{name}"), {"Weka": by_weka(options)}
    return Race(f"{name} fit, connect-4", connect4, ours, peers, target, {}, 0.97)


word_counts = partial(data.newsgroups, tfidf=False)

RACES = [
    naive("GaussianNB", "CIFAR", data.cifar, 8),
    naive("GaussianNB", "letter", data.letter),
    naive("GaussianNB", "iris", data.iris),
    one_query("GaussianNB", "iris", data.iris),
    naive("CategoricalNB", "connect-4", connect4, 5),
    naive("CategoricalNB", "150 rows of connect-4", small_connect4),
    one_query("CategoricalNB", "connect-4", connect4),
    naive("MultinomialNB", "20 Newsgroups TF-IDF", data.newsgroups, 3),
    naive("MultinomialNB", "20 Newsgroups counts", word_counts, 3),
    naive("MultinomialNB", "iris", data.iris),
    one_query("MultinomialNB", "20 Newsgroups", word_counts),
    naive("ComplementNB", "20 Newsgroups TF-IDF", data.newsgroups),
    naive("BernoulliNB", "20 Newsgroups counts", word_counts),
    naive("BernoulliNB", "a9a dense", data.a9a),
    table("mushrooms as text", mushrooms),
    table("100,000 rows of numbers and text", mixed_table),
    table("150 rows of numbers and text", partial(mixed_table, 150)),
    against_weka("AODE", WEKA_AODE, 10),
    against_weka("TAN", WEKA_TAN, 30),
    gaussian("full", "letter", data.letter),
    gaussian("full", "iris", data.iris),
    gaussian("full", "20,000 x 200", partial(data.normal_points, 20_000, 5000, 200)),
    gaussian("shared", "letter", data.letter),
    gaussian("shared", "768 ReLU features", data.relu_features),
]
