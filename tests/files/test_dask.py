"""On a real cluster of processes on loopback."""

import os
import signal
import threading
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import fastclf
from families import blobs
from fastclf import batch, distributed

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture(scope="module")
def client():
    shape = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **shape) as cluster,
        Client(cluster) as client,
    ):
        yield client


def kill_a_worker(client):
    os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)


def test_arrays_and_frames(client, table):
    X, y = blobs(300)
    model, blocks = fastclf.GaussianNB().fit(X, y), da.from_array(X, ((100, 0, 200), 4))
    assert_array_equal(distributed.predict(model, blocks).compute(), model.predict(X))
    assert_allclose(distributed.predict_proba(model, blocks).compute(), model.predict_proba(X))
    frame, trained = dd.from_pandas(table, 4), batch.train("nb", table)
    expected = pd.Series(trained.predict(table), name="prediction")
    pd.testing.assert_series_equal(
        distributed.predict(trained, frame).compute(), expected, check_dtype=False
    )
    assert_allclose(
        distributed.predict_proba(trained, frame).compute(), trained.predict_proba(table)
    )


def test_the_model_goes_once_to_each_worker(client):
    def fetches(dask_worker):
        return [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]

    X, y = blobs(300)
    labels = distributed.predict(fastclf.BernoulliNB().fit(X, y), da.from_array(X, (10, -1)))
    assert sum(str(key).startswith("BernoulliNB") for key in dict(labels.dask)) == 1
    labels.compute()
    for keys in client.run(fetches).values():
        assert sum(str(key).startswith("BernoulliNB") for key in keys) <= 1


def test_naive_bayes_from_partitions(client, table):
    table = table.sort_values("kind", ignore_index=True)
    X, frame = table.iloc[:, :-1], dd.from_pandas(table, 11)
    merged = distributed.fit(fastclf.NaiveBayes(), frame[[*X]], frame.kind)
    assert_allclose(
        merged.predict_proba(X), fastclf.NaiveBayes().fit(X, table.kind).predict_proba(X)
    )
    with pytest.raises(TypeError, match="merge"):
        distributed.fit(fastclf.SVC(), frame[[*X]], frame.kind)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_sharded_neighbours_outlive_a_worker(client, weights):
    rng = np.random.default_rng(0)
    (X, Q), y = rng.integers(4, size=(2, 200, 3)) * 1.0, np.sort(rng.choice([*"abc"], 200))
    one = fastclf.KNeighborsClassifier(7, weights=weights).fit(X, y)
    sharded = distributed.ShardedNeighbors(one).fit(
        da.from_array(X, ((3, 0, *[17] * 11, 10), 3)), y
    )
    if weights == "distance":
        kill_a_worker(client)
    queries = da.from_array(Q, (70, 3))
    for found, expected in zip(sharded.kneighbors(queries), one.kneighbors(Q), strict=True):
        assert_array_equal(found.compute(), expected)
    assert_array_equal(sharded.predict(queries).compute(), one.predict(Q))
    assert_allclose(sharded.predict_proba(queries).compute(), one.predict_proba(Q))


def test_files_with_a_worker_killed_midway(client, table, command):
    client.wait_for_workers(2)
    for number in range(24):
        table.sample(9000, replace=True, random_state=number).to_csv(
            f"{number:02}.csv", index=False
        )
    names, cluster = (
        " ".join(sorted(map(str, Path().glob("*.csv")))),
        f"--scheduler {client.scheduler.address}",
    )
    command("train nb 00.csv -o m")
    expected, done_at_kill = command(f"predict m {names} --proba").stdout, []

    def saboteur(pid):
        while not (done := [*Path().glob(".all.txt.parts/.*.done")]):
            time.sleep(0.002)
        os.kill(pid, signal.SIGKILL)
        done_at_kill.append(len(done))

    threading.Thread(
        target=saboteur, args=[min(client.run(os.getpid).values())], daemon=True
    ).start()
    command(f"predict m {names} --proba -o all.txt {cluster}")
    assert done_at_kill[0] < 24
    assert Path("all.txt").read_text("utf-8") == expected
    assert not [*Path().glob(".*")]


def test_finished_parts_are_not_redone(client, table, command):
    def stamps():
        return {path.name: path.stat().st_mtime_ns for path in Path("out").glob("*.csv")}

    table.to_csv("a.csv", index=False), table.to_csv("b.csv", index=False)
    Path("c.csv").write_text("price\n1\n")
    command("train nb a.csv -o m")
    line = f"predict m a.csv b.csv c.csv -o out/ --scheduler {client.scheduler.address}"
    command(line, "c.csv: it lacks")
    before = stamps()
    table.to_csv("c.csv", index=False), table[:9].to_csv("b.csv", index=False)
    command(line)
    assert (stamps()["a.csv"], len(before), len(stamps())) == (before["a.csv"], 2, 3)
    assert Path("out/b.csv").read_text("utf-8") == command("predict m b.csv").stdout
    command("train gaussian-nb a.csv -o m")
    command("predict m a.csv -o out")
    assert stamps()["a.csv"] != before["a.csv"]
    command("predict m a.csv -o ./", "would overwrite")
