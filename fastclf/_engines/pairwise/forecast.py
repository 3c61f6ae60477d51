"""Guessing, from a few rows, how many would pass a filter, and so which is the cheapest.

Costs are in nanoseconds for a pair of rows.
"""

import math

import numpy as np

from fastclf._core.rows import sample_rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.frames import Frame
from fastclf._engines.pairwise.packing import as_stored, pack, pair_sums
from fastclf._engines.pairwise.requests import LARGEST_LATE_BYTES
from fastclf.kernels.codes import SLACK, SQUARES, STEP, Coded
from fastclf.kernels.cpu import PATH
from fastclf.kernels.tiles import (
    HAS_COARSE_TILE,
    CoarseCodeProducts,
    CodeProducts,
    Panels,
    WordProducts,
)

TRIAL_ROWS = 96
NARROWEST_JUDGED_BY_CODES = 96
# How many products of codes a tile sums in the time it takes to measure one for a single pair.
TILE_ADVANTAGE = 16 if PATH.byte_dot else 6
CODE_COST = 0.6 if HAS_COARSE_TILE else 1  # of the cheapest codes' tile, against the full ones'
_TILE_COST = (0.004 if PATH.bits == 512 else 0.007) if PATH.byte_dot else 0.013  # for a feature
_LISTED_ROW_COST = 25
PIECE_ROWS = 240


def code_products(a: np.ndarray, b: np.ndarray, workers: Workers) -> np.ndarray:
    """The exact b @ a.T of codes; `a` may be a transposed view."""
    panels, out = pack(CodeProducts, b), np.empty((len(b), len(a)))

    def fill(span: slice) -> None:
        piece = as_stored(np.ascontiguousarray(a[span]))
        out[:, span] = pair_sums(panels, piece, slice(0, len(piece.rows)), len(b)).T

    workers.map(fill, spans(len(a), PIECE_ROWS), a.size * len(b) * 5e-12)
    return out


def coded_distances(coded: Coded, workers: Workers) -> np.ndarray:
    """Those of all pairs of the rows; inf from a row to itself."""
    steps, squares = coded.facts[:, STEP], coded.facts[:, SQUARES]
    products = code_products(coded.codes, coded.codes, workers) * np.outer(steps, steps)
    np.fill_diagonal(products, -np.inf)
    return np.asarray(np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0)))


def surviving_share(distances: np.ndarray, bounds: np.ndarray, wanted_share: float) -> float:
    """The share of all rows that pass when that share is wanted, given the tables of a few.

    Below what so few can show, a power law goes on from there: all pass if all are wanted.
    """
    count = len(distances)
    wanted = min(max(1, round(wanted_share * count)), count - 1)
    limits = np.partition(distances, wanted - 1, axis=1)[:, wanted - 1, None]
    passing = float((bounds <= limits).mean())
    return float(passing ** math.log(min(wanted_share, 1), wanted / count))


def _measuring_cost(width: int) -> float:
    """Of a listed row, which is seldom in cache."""
    return 7 + 0.17 * width


def codes_fit(shape: tuple[int, ...], itemsize: int) -> bool:
    """Whether a search may add such codes, with their facts, to the model."""
    return shape[0] * (shape[1] * itemsize + 24) <= LARGEST_LATE_BYTES


def filtering_pays(width: int, wanted_share: float) -> bool:
    measuring = _measuring_cost(width)
    return wanted_share * (measuring + _LISTED_ROW_COST) + _TILE_COST * width < 0.75 * measuring


def scanning_costs(
    rows: np.ndarray, frame: Frame, n_queries: int, wanted: tuple[int, float], workers: Workers
) -> dict[type[Panels], float]:
    """For each kind of codes: making and scanning them, and dealing with rows they let through.

    `wanted` is k or, if that is 0, a radius in the frame's units.
    """
    k, radius = wanted
    (count, width), sample = rows.shape, frame.source(sample_rows(rows, TRIAL_ROWS))
    coded, tile, coding = frame.encode(sample, workers), _TILE_COST * width, width / 2 / n_queries
    distances, measuring = coded_distances(coded, workers), _measuring_cost(width)

    def needless_share(codes: Coded) -> float:
        with np.errstate(invalid="ignore"):
            bounds = distances - codes.facts[:, SLACK] - codes.facts[:, SLACK, None]
        if not k:
            return float(np.mean((bounds <= radius) & (radius < distances)))
        return surviving_share(distances, bounds, k / count) - k / count

    loose = needless_share(coded) * (measuring + _LISTED_ROW_COST)
    costs: dict[type[Panels], float] = {CodeProducts: tile + loose}
    if codes_fit(rows.shape, 2):
        costs[WordProducts] = tile * (2 if PATH.byte_dot else 1.1) + coding
    if HAS_COARSE_TILE:
        is_judged = width >= NARROWEST_JUDGED_BY_CODES
        each = _LISTED_ROW_COST + (TILE_ADVANTAGE * tile if is_judged else measuring)
        looser = needless_share(frame.encode(sample, workers, CoarseCodeProducts)) * each
        costs[CoarseCodeProducts] = CODE_COST * tile + coding + loose * is_judged + looser
    return costs
