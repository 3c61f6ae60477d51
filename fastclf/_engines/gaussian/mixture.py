"""Expectation and maximisation for a mixture of normal densities, in one pass a step."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import block, total_of
from fastclf._core.buffers import aligned_zeros, in_vectors
from fastclf._core.rows import refuse_overflow
from fastclf._core.workers import Workers, spans
from fastclf._engines.gaussian.covariance import inverse_root, panels_of
from fastclf._engines.gaussian.staging import Room, Staging
from fastclf._engines.linear.products import packed, tile_room
from fastclf.kernels.class_scores import BLOCK, STRIP, normal_deviances
from fastclf.kernels.class_sums import RAW
from fastclf.kernels.matmul import ADDING, FLIPPED, multiply
from fastclf.kernels.mixtures import BAND, Densities, add_direct, log_joints, to_shares

KINDS = "full", "tied", "diag", "spherical"
# A squared distance, in a component's own units, beyond which products about a point cancel.
_FAR = 1e6
_LEAST_SIZE = 10 * np.finfo(float).eps
_NO_PANELS, _NO_ROWS, _NONE = np.empty((0, 1, 0, 0)), np.empty((0, 0)), np.empty(0, np.int64)
COLLAPSE = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data."
)

Shares = Callable[[slice, np.ndarray, np.ndarray, Room], float]  # fills a block's scores


class Mixture(NamedTuple):
    """`roots` are scikit-learn's precisions_cholesky_."""

    kind: str
    weights: np.ndarray
    means: np.ndarray
    covariances: Any
    roots: np.ndarray


class Run(NamedTuple):
    mixture: Mixture
    bounds: list[float]  # the mean log likelihood before each step
    converged: bool


def is_diagonal(kind: str) -> bool:
    return kind in ("diag", "spherical")


def roots_of(covariances: np.ndarray, kind: str) -> np.ndarray:
    if is_diagonal(kind):
        if not (covariances > 0).all():
            raise ValueError(COLLAPSE)
        return np.asarray(covariances**-0.5)
    try:
        if kind == "tied":
            return inverse_root(covariances)
        return np.array([*map(inverse_root, covariances)])
    except ValueError:
        raise ValueError(COLLAPSE) from None


def upper_roots(precisions: np.ndarray) -> np.ndarray:
    """The upper triangles U for which U @ U.T is each matrix."""
    return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()


def densities_of(mixture: Mixture, centre: np.ndarray) -> Densities:
    kind, (count, width) = mixture.kind, mixture.means.shape
    roots, means = np.asarray(mixture.roots, float), np.ascontiguousarray(mixture.means - centre)
    planes, panels = _NO_PANELS[:, 0], _NO_PANELS
    if is_diagonal(kind):
        diagonals = scales = roots.reshape(count, -1) * np.ones(width)
        slopes = means * (squares := scales * scales)
    else:
        diagonals, panels = roots.diagonal(0, -2, -1), panels_of(roots.reshape(-1, width, width))
    with np.errstate(divide="ignore"):
        log_norms = (
            np.log(mixture.weights, dtype=float)
            + np.log(diagonals).sum(axis=-1)
            - width / 2 * math.log(2 * math.pi)
        )
    if kind == "full":
        return Densities(
            _NO_ROWS, np.arange(count), means, log_norms, planes, panels, np.zeros(width)
        )
    if kind == "tied":
        slopes = np.einsum("ck,jk->cj", np.einsum("cj,jk->ck", means, roots), roots)
    offsets = np.einsum("cj,cj->c", means, slopes)
    direct, table = np.flatnonzero(~(offsets < _FAR)), _NO_ROWS
    if len(direct) < count:
        table = aligned_zeros((width * (1 + is_diagonal(kind)) + 1, in_vectors(count, float)))
        table[:width, :count], table[width, :count] = slopes.T, log_norms - offsets / 2
        if is_diagonal(kind):
            table[width + 1 :, :count] = squares.T / -2
    if len(direct) and is_diagonal(kind):
        planes = packed(mixture.means[direct], scales[direct], 0 * scales[direct])
    return Densities(table, direct, means, log_norms, planes, panels, np.zeros(width))


def score_block(staged: np.ndarray, densities: Densities, scores: np.ndarray, room: Room) -> None:
    """The log of each component's weight times its density."""
    if "whitening" not in room.extras:
        room.extras["whitening"] = (
            np.zeros((STRIP, len(densities.zeros))),
            np.empty(len(room.staged)),
        )
    log_joints(staged, densities, room.extras["whitening"], scores)
    if len(planes := densities.planes):
        (strip, out), direct = tile_room(len(staged), planes), densities.direct
        norms = np.zeros((len(densities.zeros) // BLOCK + 1, planes.shape[1]))
        normal_deviances(block(room.rows), (RAW, 0.0), planes, norms, strip, out)
        scores[:, direct] = densities.log_norms[direct] - out[: len(staged), : len(direct)] / 2


def row_seconds(staging: Staging, kind: str) -> float:
    matrices = {"full": staging.components, "tied": 0.5}.get(kind, 0)
    return staging.row_seconds() + matrices * staging.width * (staging.width + 16) * 4e-11


class Sample:
    """Training rows, for one kind of covariance and one number of components."""

    def __init__(
        self,
        rows: np.ndarray,
        centre: np.ndarray,
        kind: str,
        count: int,
        ridge: float,
        workers: Workers,
    ) -> None:
        self._kind, self._count, self._ridge, self._width = kind, count, ridge, rows.shape[1]
        self.staging = Staging(rows, centre, is_diagonal(kind), count, workers).for_many_passes()

    def _pass(
        self, shares: Shares, direct: np.ndarray, origins: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The total of `shares`, the sums about the centre, and those of `add_direct`."""
        staging, side = self.staging, in_vectors(self._width + 1, float)
        # Without a ridge, the tiniest shares are all that keeps a stray component proper.
        negligible = 1e-30 if self._ridge else 0.0
        staging.with_squares = is_diagonal(self._kind) and len(direct) < self._count
        shape = len(direct), 2 if is_diagonal(self._kind) else self._width + 2, side

        def run(blocks: Any, room: Room) -> tuple[float, np.ndarray, np.ndarray]:
            total, sums, own = 0.0, staging.new_sums(), np.zeros(shape)
            if "gaps" not in room.extras:
                room.extras["gaps"] = aligned_zeros((2, staging.size * (shape[1] > 2), side))
            for span, staged, scores in blocks:
                total += shares(span, staged, scores, room)
                if len(direct) < self._count:
                    multiply(staged, 0, scores, sums, FLIPPED + ADDING)
                if len(direct):
                    add_direct(
                        staged, scores, direct, origins, negligible, room.extras["gaps"], own
                    )
            return total, sums, own

        state_bytes = 8 * (math.prod(shape) + staging.columns * self._count)
        totals, sums, own = zip(
            *staging.map(run, row_seconds(staging, self._kind), state_bytes), strict=True
        )
        return sum(totals), total_of([*sums]), total_of([*own])

    def _unpacked(self, bands: np.ndarray) -> np.ndarray:
        """The symmetric matrices of `add_direct`."""
        side = self._width + 1
        out = np.empty((len(bands), side, side))
        for band in spans(side, BAND):
            count, columns = band.stop - band.start, min(band.start + BAND, bands.shape[2])
            cells = bands[:, band].reshape(len(bands), -1)[:, : count * columns]
            out[:, band, : band.stop] = cells.reshape(-1, count, columns)[:, :, : band.stop]
            out[:, : band.start, band] = out[:, band, : band.start].mT
        return (out + out.mT) / 2

    @cached_property
    def _scatter(self) -> np.ndarray:
        """Of all rows about the centre."""

        def whole(_span: slice, _staged: np.ndarray, scores: np.ndarray, _room: Room) -> float:
            scores[:] = 1
            return 0.0

        bands = self._pass(whole, np.zeros(1, np.int64), np.zeros((1, self._width)))[2]
        return self._unpacked(bands)[0, :-1, :-1]

    def _estimate(
        self, sums: np.ndarray, own: np.ndarray, direct: np.ndarray, origins: np.ndarray
    ) -> tuple[Any, ...]:
        """Sizes, means, covariances, and whether each component's sums have cancelled."""
        width, kind, sums = self._width, self._kind, sums[:, : self._count].T
        points = np.zeros(origins.shape)
        points[direct] = origins[direct]
        if is_diagonal(kind):
            if len(direct):
                sums[direct] = np.hstack([own[:, 0, : width + 1], own[:, 1, :width]])
            squares = sums[:, width + 1 :]
        elif len(direct):
            moments = self._unpacked(own)
            sums, squares = moments[:, -1], moments[:, :-1, :-1]
        sizes = sums[:, width] + _LEAST_SIZE
        moves = sums[:, :width] / sizes[:, None]
        # As the weights fall short of `sizes` by _LEAST_SIZE, so does the correction.
        pulls = moves * (2 * sizes - sums[:, width])[:, None]
        if is_diagonal(kind):
            covariances = variances = (squares - pulls * moves) / sizes[:, None] + self._ridge
            if kind == "spherical":
                covariances = variances.mean(axis=1)
                variances = covariances[:, None]
        else:
            if kind == "full":
                covariances = (squares - pulls[:, :, None] * moves[:, None]) / sizes[:, None, None]
            else:
                total = squares.sum(axis=0) if len(direct) else self._scatter
                covariances = (total - np.einsum("ci,cj->ij", pulls, moves)) / sizes.sum()
            covariances = (covariances + covariances.mT) / 2 + self._ridge * np.eye(width)
            variances = covariances.diagonal(0, -2, -1)
        refuse_overflow(np.abs(variances).max())
        return sizes, points + moves, covariances, (moves * moves > _FAR * variances).any(axis=1)

    def maximise(
        self, shares: Shares, direct: np.ndarray, origins: np.ndarray
    ) -> tuple[float, Mixture]:
        """The total of `shares`, and the likeliest mixture for them, without its roots.

        Sums that cancel are taken again, about the means that they have given.
        """
        for _ in range(3):
            if not is_diagonal(self._kind) and (len(direct) or self._kind == "full"):
                direct = np.arange(self._count)
            total, sums, own = self._pass(shares, direct, origins)
            with np.errstate(over="ignore", invalid="ignore"):
                sizes, means, covariances, has_cancelled = self._estimate(
                    sums, own, direct, origins
                )
            if not has_cancelled.any():
                break
            direct = np.union1d(direct, np.flatnonzero(has_cancelled))
            origins = np.ascontiguousarray(means)
        return total, Mixture(self._kind, sizes, self.staging.centre + means, covariances, _NO_ROWS)

    def from_shares(self, block_shares: Callable[[slice], np.ndarray]) -> Mixture:
        """The weights are left as sizes."""

        def given(span: slice, _staged: np.ndarray, scores: np.ndarray, _room: Room) -> float:
            scores[:, : self._count], scores[:, self._count :] = block_shares(span), 0
            return 0.0

        return self.maximise(given, _NONE, np.zeros((self._count, self._width)))[1]

    def step(self, mixture: Mixture) -> tuple[float, Mixture]:
        """The mean log likelihood of a mixture, and the next one."""
        densities = densities_of(mixture, self.staging.centre)

        def expected(_span: slice, staged: np.ndarray, scores: np.ndarray, room: Room) -> float:
            score_block(staged, densities, scores, room)
            return float(to_shares(scores, scores.reshape(-1), room.extras["whitening"][1]))

        total, found = self.maximise(expected, densities.direct, densities.means)
        weights = found.weights / found.weights.sum()
        roots = roots_of(found.covariances, self._kind)
        return total / self.staging.count, found._replace(weights=weights, roots=roots)

    def climb(self, mixture: Mixture, last: float, tol: float, max_iter: int) -> Run:
        """Step until the mean log likelihood, which was `last`, changes by less than `tol`."""
        bounds: list[float] = []
        for _ in range(max_iter):
            bound, mixture = self.step(mixture)
            bounds.append(bound)
            self.staging.workers.advance(log_likelihood=bound)
            if abs(bound - last) < tol:
                return Run(mixture, bounds, True)
            last = bound
        return Run(mixture, bounds, False)
