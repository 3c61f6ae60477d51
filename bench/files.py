"""Classifying large files: the command against a loop of pandas and scikit-learn.

Each is a whole process, imports included. Both use a logistic model of 20 numbers and 5 classes.
"""

import filecmp
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HEADER = (
    "| file | fastclf | pandas and scikit-learn | ratio | the reader alone | share of its speed "
    "| peak MB, ours / peer's |\n|---|--:|--:|--:|--:|--:|--:|"
)
MOST_MEGABYTES = 500
_ROWS, _WIDTH, _CHUNK = 250_000, 20, 100_000


def _rows():
    import pandas as pd

    rng = np.random.default_rng(0)
    X = rng.normal(size=(_ROWS, _WIDTH)).round(5)
    scores = X @ rng.normal(size=(_WIDTH, 5)) + rng.gumbel(size=(_ROWS, 5))
    return pd.DataFrame(X).add_prefix("x"), np.array(["ash", "birch", "elm", "oak", "pine"])[
        scores.argmax(1)
    ]


def _make(path, gigabytes):
    """The same rows again and again."""
    import pyarrow as pa
    from pyarrow import parquet

    frame, size = _rows()[0], float(gigabytes) * 1e9
    if path.endswith(".parquet"):
        table = pa.Table.from_pandas(frame)
        with parquet.ParquetWriter(path, table.schema, use_dictionary=False) as writer:
            while os.path.getsize(path) < size:
                writer.write_table(table)
        return
    is_text = path.endswith(".csv")
    block = (
        frame.to_csv(index=False, header=False).encode() if is_text else frame.to_numpy().tobytes()
    )
    with open(path, "wb") as file:
        copies = max(1, round(size / len(block)))
        header = {"descr": "<f8", "fortran_order": False, "shape": (copies * _ROWS, _WIDTH)}
        if is_text:
            file.write(frame[:0].to_csv(index=False).encode())
        else:
            np.lib.format.write_array_header_1_0(file, header)
        file.writelines([block] * copies)


def _train(ours, theirs):
    from sklearn.linear_model import LogisticRegression

    import fastclf

    X, y = _rows()
    fastclf.save(model := fastclf.batch.train("logistic", X.assign(tree=y)), ours)
    peer = LogisticRegression().fit(X[:1000].to_numpy(), y[:1000])
    peer.coef_, peer.intercept_ = model.estimator.coef_, model.estimator.intercept_
    Path(theirs).write_bytes(pickle.dumps(peer))


def _peer(model, path, out):
    import pandas as pd

    def chunks():
        if path.endswith(".csv"):
            yield from (part.to_numpy() for part in pd.read_csv(path, chunksize=_CHUNK))
        elif path.endswith(".parquet"):
            from pyarrow import parquet

            parts = parquet.ParquetFile(path, pre_buffer=False).iter_batches(_CHUNK)
            yield from (part.to_pandas().to_numpy() for part in parts)
        else:
            rows = np.load(path, mmap_mode="r")
            yield from (rows[at : at + _CHUNK] for at in range(0, len(rows), _CHUNK))

    model = pickle.loads(Path(model).read_bytes())
    with open(out, "w") as file:
        for count, rows in enumerate(chunks()):
            pd.DataFrame({"prediction": model.predict(rows)}).to_csv(
                file, index=False, header=not count
            )


def _read(path):
    gc.disable()  # as the command nearly does
    from fastclf.io import read_batches

    for _ in read_batches(path, None):
        pass
    gc.freeze()


def _process(*arguments):
    """Seconds, and the peak of resident megabytes."""
    from bench.timing import child_environment

    start, root = time.perf_counter(), Path(__file__).parent.parent
    process = subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)], cwd=root, env=child_environment()
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def table(sizes):
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        model, peer, ours, theirs = (
            Path(folder, n) for n in ("m", "peer", "ours.csv", "theirs.csv")
        )
        _process(__name__, "_train", model, peer)
        for ending in ("csv", "parquet", "npy"):
            data = Path(folder, f"data.{ending}")
            _process(__name__, "_make", data, 0.01)
            _process("fastclf", "predict", model, data, "-o", ours)  # compiles
            for size in sizes:
                _process(__name__, "_make", data, size)
                os.sync()
                seconds, megabytes = _process("fastclf", "predict", model, data, "-o", ours)
                other = _process(__name__, "_peer", peer, data, theirs)
                reading = _process(__name__, "_read", data)[0]
                is_right = filecmp.cmp(ours, theirs, shallow=False) and megabytes < MOST_MEGABYTES
                yield (
                    f"| {ending}, {size:g} GB{'' if is_right else ' FAULT'} "
                    f"| {seconds:.1f} s | {other[0]:.1f} s "
                    f"| **{other[0] / seconds:.2f}x** | {reading:.1f} s | {reading / seconds:.0%} "
                    f"| {megabytes:.0f} / {other[1]:.0f} |"
                )
            data.unlink()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
