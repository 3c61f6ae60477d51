"""Fuzzy c-means (Bezdek, 1981): minimising sum(membership ** m * squared distance)."""

from typing import Any

import numpy as np

from fastclf._core.blocks import total_of
from fastclf._core.buffers import aligned_zeros
from fastclf._core.rows import refuse_overflow
from fastclf._engines.gaussian.staging import Room, Staging
from fastclf.kernels.matmul import ADDING, FLIPPED, multiply
from fastclf.kernels.mixtures import fuzzy_block, fuzzy_table


class Clusters:
    """Centres, and the memberships of some rows, which steps change in place."""

    def __init__(self, staging: Staging, m: float, centres: np.ndarray) -> None:
        self._staging, self._m, self._sums = staging, m, staging.new_sums()
        self._places = np.ascontiguousarray(centres - staging.centre)
        self._table = aligned_zeros(self._sums.shape)
        self._padded = aligned_zeros((staging.count, self._sums.shape[1]))
        self.memberships = self._padded[:, : staging.components]

    @property
    def centres(self) -> np.ndarray:
        return np.asarray(self._staging.centre + self._places)

    def start_from(self, memberships: np.ndarray) -> None:
        """The next step first moves the centres to the best for these."""
        staging, self.memberships[:] = self._staging, memberships

        def add(blocks: Any, _: Room) -> np.ndarray:
            sums = staging.new_sums()
            for span, staged, _ in blocks:
                multiply(staged, 0, self._padded[span] ** self._m, sums, FLIPPED + ADDING)
            return sums

        self._sums = total_of(staging.map(add, staging.row_seconds()))

    def step(self, is_last: bool = False) -> tuple[float, float]:
        """Move the centres, then the memberships. Returns the objective and the largest change."""
        staging, model = self._staging, (self._places, self._table, self._m)
        fuzzy_table(self._sums, self._places, self._table)

        def run(blocks: Any, room: Room) -> tuple[float, float, np.ndarray]:
            sums, objective, change = self._sums[:0] if is_last else staging.new_sums(), 0.0, 0.0
            if not room.extras:
                room.extras["spare"] = np.empty(room.scores.size), np.empty(2 * staging.size)
            for span, staged, scores in blocks:
                own, moved = fuzzy_block(
                    staged, model, (scores, *room.extras["spare"]), self._padded[span], sums
                )
                objective, change = objective + own, max(change, moved)
            return objective, change, sums

        objectives, changes, sums = zip(
            *staging.map(run, staging.row_seconds() / 2, self._table.nbytes), strict=True
        )
        refuse_overflow(sum(objectives))
        self._sums = self._sums if is_last else total_of([*sums])
        return sum(objectives), max(changes)
