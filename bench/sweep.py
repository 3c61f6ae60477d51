"""Every estimator and method on many kinds of data, with a process for each library."""

import contextlib
import io
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from bench.cells import MODELS, SHAPES, generate
from bench.report import duration
from bench.timing import OURS, child_environment

PEERS = "sklearn", "sklearnex"
HEADER = "| model | data | call | fastclf | peer | its time | ratio |\n|-|-|-|-:|-|-:|-:|"
_METHODS = "predict", "predict_proba", "decision_function", "transform", "radius_neighbors"
_NOTABLE_SECONDS, _ACCURACY_ROOM = 0.01, 0.03


def _seconds(call, warm_up):
    """The least of several runs, or of one if it is long."""
    if warm_up:
        call()
    times = []
    while (
        not times or (sum(times) < 0.06 and len(times) < 20) or (len(times) < 2 and times[0] < 0.3)
    ):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _interfaces(model, Q, library, folder):
    """Classifying a CSV file and a Dask array."""
    import dask.array as da
    import pandas as pd

    from fastclf import batch, distributed

    path, blocks = Path(folder, f"{Q.shape}.csv"), da.from_array(Q, (len(Q) // 8, -1), name=False)
    if not path.exists():
        pd.DataFrame(Q).add_prefix("x").to_csv(path, index=False)
    if library == OURS:
        return {
            "a CSV file": lambda: batch.predict(model, path, io.BytesIO()),
            "a Dask array": lambda: distributed.predict(model, blocks).compute(),
        }

    def loop():
        for rows in pd.read_csv(path, chunksize=100_000):
            pd.Series(model.predict(rows.to_numpy())).to_csv(io.BytesIO(), index=False)

    return {
        "a CSV file": loop,
        "a Dask array": lambda: blocks.map_blocks(model.predict, drop_axis=1, dtype=int).compute(),
    }


def _calls(model, given, is_lazy, library, folder):
    """Each is timed before the next is made."""
    X, y, Q, _ = given
    methods = [name for name in _METHODS if hasattr(model, name)]
    if is_lazy:  # a peer's fit may only keep a reference to X
        model.fit(X, y)
    else:
        yield "fit", lambda: model.fit(X, y)
    for name in methods:
        if is_lazy:
            yield f"fit, {name}", lambda name=name: getattr(model.fit(X, y), name)(Q)
        else:
            yield name, partial(getattr(model, name), Q)
    yield f"{methods[0]}, one row", partial(getattr(model, methods[0]), Q[:1])
    if X.shape[0] == 10**6 and hasattr(model, "classes_") and library != "sklearnex":
        yield from _interfaces(model, Q, library, folder).items()


def _measure(library, pattern, folder):
    times = {}
    for shape in SHAPES:
        made = {}
        for model in MODELS:
            cells = 50 if shape.form == "sparse" else shape.width
            rows = int(min(shape.rows, model.most_rows, model.most_cells / cells))
            name = f"{model} | {shape._replace(rows=rows)}"
            if (
                shape.form in model.leaves_out
                or not rows
                or (rows < shape.rows > 10_000)
                or not re.search(pattern, name)
            ):
                continue
            is_lazy = model.path.startswith(("neighbors", "metrics"))
            queries = min(rows, 2000 if is_lazy else 200_000)
            if (rows, queries) not in made:
                made[rows, queries] = generate(shape, rows, queries)
            given = made[rows, queries]
            # A peer may lack the model, or refuse the data; so may we, where k exceeds the rows.
            with contextlib.suppress(
                *[ImportError, AttributeError] * (library != OURS),
                *[TypeError] * (library == "sklearnex"),
                ValueError,
                np.linalg.LinAlgError,
            ):
                estimator = model.make(library)
                for call, run in _calls(estimator, given, is_lazy, library, folder):
                    times[f"{name} | {call}"] = _seconds(run, library == OURS)
                # After a few epochs, accuracy is mostly the luck of the order.
                if hasattr(estimator, "classes_") and "max_iter" not in model.parameters:
                    is_right = estimator.predict(given.Q[:2000]) == given.truth[:2000]
                    times[f"{name} | accuracy"] = is_right.mean()
    return times


def _times(library, pattern):
    command, root = [sys.executable, "-m", __name__, library, pattern], Path(__file__).parent.parent
    run = subprocess.run(
        command, cwd=root, env=child_environment(library), stdout=subprocess.PIPE, check=True
    )
    return json.loads(run.stdout.splitlines()[-1])


def _remarks(times):
    ours = times[OURS]
    for cell, value in times["sklearn"].items():
        if cell not in ours and not cell.endswith("decision_function"):
            yield f"FAULT: only the peer ran {cell}"
        elif cell.endswith("accuracy") and ours[cell] < value - _ACCURACY_ROOM:
            yield f"{cell.replace(' |', ',')}: {ours[cell]:.1%} against {value:.1%}."


def table(pattern, worst, save, rounds):
    times = json.loads(save.read_text()) if save and save.exists() else {}
    known = [peer for peer in PEERS if any(re.search(pattern, c) for c in times.get(peer, ()))]
    best = {library: {} for library in (OURS, *PEERS) if library not in known}
    for _ in range(rounds):
        for library, own in best.items():
            own |= {c: min(t, own.get(c, t)) for c, t in _times(library, pattern).items()}
    times |= {library: times.get(library, {}) | own for library, own in best.items()}
    if save:
        save.write_text(json.dumps(times, indent=1))
    rows = []
    for cell, seconds in times[OURS].items():
        peers = [(times[peer][cell], peer) for peer in PEERS if cell in times[peer]]
        if peers and not cell.endswith("accuracy") and re.search(pattern, cell):
            rows.append((min(peers)[0] / seconds, cell, seconds, *min(peers)))
    ratios, notable = (
        np.array([row[0] for row in rows]),
        np.array([row[2] > _NOTABLE_SECONDS for row in rows]),
    )
    slower, short = (ratios < 1).sum(), (ratios[notable] < 2).sum()
    yield (
        f"Of {len(rows):,} cells, {slower} are slower than a peer. Of the {notable.sum()} over "
        f"10 ms, {short} are below 2x. The median is {np.median(ratios):.1f}x.\n"
    )
    yield HEADER
    for ratio, cell, seconds, other, peer in sorted(rows)[:worst]:
        yield f"| {cell} | {duration(seconds)} | {peer} | {duration(other)} | {ratio:.2f}x |"
    yield from (f"\n{remark}" for remark in _remarks(times))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(_measure(*sys.argv[1:], scratch)))
