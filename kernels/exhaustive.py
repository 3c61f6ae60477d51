"""Measuring every pair, where so many rows are wanted that no filter pays.

Sparse rows are taken a band at a time, a feature at a time, in the order of `distance`.
"""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.distances import LANES, Metric, add_lanes, distance, from_sum, plus_gap
from fastclf.kernels.jit import kernel, subroutine
from fastclf.kernels.postings import Lines
from fastclf.kernels.topk import TRAY, Best, Groups, offer_run
from fastclf.kernels.vectors import smaller

BAND_ROWS = 1024


@kernel
def offer_rows(
    metric: Metric,
    queries: np.ndarray,
    rows: np.ndarray,
    bands: tuple[int, int],
    groups: Groups,
    best: Best,
    own: np.ndarray,
    stop: np.ndarray,
) -> None:
    """`bands` is the number of the first row, and the rows in a band. `own` is scratch."""
    (top, length), found = bands, best.tray[0]
    for start in range(0, len(rows), length):
        end = smaller(start + length, len(rows))
        for query in range(len(queries)):
            if stop[0]:
                return
            for j in range(len(own)):
                own[j] = queries[query, j]
            for first in range(start, end, TRAY):
                part = rows[first : smaller(first + TRAY, end)]
                for i in range(len(part)):
                    found[i] = distance(metric, own, part[i])
                offer_run(best, groups, query, top + first, len(part))


class Band(NamedTuple):
    """Up to BAND_ROWS sparse rows, with a line for each feature. Features go lane after lane."""

    lines: Lines
    norm: float
    sums: np.ndarray  # (LANES + 1, BAND_ROWS) scratch


@subroutine
def _add_features(
    band: Band, first: int, last: int, query: tuple[np.ndarray, np.ndarray], sums: np.ndarray
) -> int:
    """Add the gaps in the features first..last - 1. Returns how many of them the query has."""
    (starts, rows, values), norm, spare = band.lines, band.norm, band.sums[LANES]
    features, taken = query[0], 0
    while True:
        feature = smaller(features[taken], last) if taken < len(features) else last
        for at in range(np.uint64(starts[first]), np.uint64(starts[feature])):
            holder = np.uint32(rows[at])
            sums[holder] = plus_gap(norm, sums[holder], abs(values[at]))
        if feature == last:
            return taken
        own, span = query[1][taken], slice(starts[feature], starts[feature + 1])
        sharing, theirs = rows[span], values[span]
        for j in range(len(sharing)):
            spare[j] = plus_gap(norm, sums[np.uint32(sharing[j])], abs(own - theirs[j]))
        for row in range(len(sums)):
            sums[row] = plus_gap(norm, sums[row], abs(own))
        for j in range(len(sharing)):
            sums[np.uint32(sharing[j])] = spare[j]
        first, taken = feature + 1, taken + 1


@kernel
def measure_band(metric: Metric, band: Band, queries: Lines, out: np.ndarray) -> None:
    """out[query, row of the band] = their distance, or NaN where a sum does not give it."""
    width, count = len(band.lines.starts) - 1, out.shape[1]
    depth = width // LANES
    for query in range(len(out)):
        at, stop = queries.starts[query], queries.starts[query + 1]
        for lane in range(LANES + 1):
            sums, last = band.sums[lane % LANES][:count], (lane + 1) * depth
            if lane < LANES:
                for row in range(count):
                    sums[row] = 0.0
            else:
                add_lanes(band.norm, band.sums, count)
                last = width
            rest = queries.indices[at:stop], queries.values[at:stop]
            at += _add_features(band, lane * depth, last, rest, sums)
        cells, sums = out[query], band.sums[0]
        for row in range(count):
            cells[row] = from_sum(metric, sums[row])
