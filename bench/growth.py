"""What ten times the rows cost each estimator, in time and in memory."""

import re
import warnings

import numpy as np

from bench.cells import MODELS, Shape, generate
from bench.report import duration
from bench.timing import OURS, with_peak

HEADER = "| model | rows | time | memory | ten times the rows | memory |\n|-|-:|-:|-:|-:|-:|"
_WIDTH = 20
_CACHE_ROOM = 2.5  # the larger input no longer fits in cache, and may take more steps
# Less than this is noise, or the fixed scratch memory of a search.
_LEAST_MEGABYTES, _MEMORY_ROOM = 100, 1.3


def _cost(model, rows):
    form = "uint8" if "float64" in model.leaves_out else "float64"
    X, y, Q, _ = generate(Shape(rows, _WIDTH, 3, form), rows, rows)
    if model.path.startswith("semi_supervised"):
        y = np.where(np.arange(rows) < 100, y, -1)
    estimator = model.make(OURS)
    answer = getattr(estimator, "predict", None) or getattr(estimator, "kneighbors", None)

    def run():
        estimator.fit(X, y)
        return (answer or estimator.transform)(Q)

    run()
    result, megabytes = with_peak(run)
    return result.seconds, megabytes or 0


def table(pattern):
    warnings.simplefilter("ignore")
    yield HEADER
    for model in (model for model in MODELS if re.search(pattern, str(model))):
        rows = 50_000 if model.power == 1 else 1000
        (seconds, memory), (more_seconds, more_memory) = _cost(model, rows), _cost(model, 10 * rows)
        faults = " FAULT" * (more_seconds > _CACHE_ROOM * 10**model.power * seconds)
        most = max(_LEAST_MEGABYTES, _MEMORY_ROOM * 10 * memory, model.megabytes)
        yield (
            f"| {model} | {rows:,} | {duration(seconds)} | {memory:.0f} MB "
            f"| {more_seconds / seconds:.0f}x{faults} "
            f"| {more_memory:.0f} MB{' FAULT' * (more_memory > most)} |"
        )
