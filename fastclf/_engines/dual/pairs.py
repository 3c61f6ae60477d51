"""One-vs-one problems that share Gram values.

Classes are gathered in groups, one large class or many small ones. A task holds the block of two
groups and solves every pair of classes between them. Each group's own square is computed once.
"""

import queue
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fastclf._core.workers import Workers
from fastclf._engines.dual.problems import Problems, Settings, classification
from fastclf._engines.dual.solver import TICKS, Part, Solver, is_small
from fastclf._engines.dual.workspace import Workspace, capacity, memory_for
from fastclf._engines.pairwise.gram.base import Gram
from fastclf._engines.pairwise.gram.expansion import Mixture

MOST_CLASSES = 4096
_GROUP_ROWS = 640
_LARGEST_SHARED_TASK = 3000


@lru_cache(maxsize=4)
def pair_slots(n_classes: int) -> np.ndarray:
    """[class, c] is the number of that class's pair with its c-th rival, in LIBSVM's order."""
    own, rival = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    rival = rival + (rival >= own)
    low, high = np.minimum(own, rival), np.maximum(own, rival)
    return (low * (2 * n_classes - low - 3) // 2 + high - 1).astype(np.int32)


def pair_mixture(coef: np.ndarray, counts: np.ndarray) -> Mixture:
    """From coef[rival, centre], with the centres in order of class. It may be several stacked."""
    slots = pair_slots(len(counts))
    pairs, copies = slots.size // 2, len(coef) // slots.shape[1]
    if copies > 1:
        slots = np.hstack([slots + copy * pairs for copy in range(copies)])
    return Mixture(coef, np.append(0, np.cumsum(counts)), slots, copies * pairs)


class Duels(NamedTuple):
    """The pairs of one task. The lower class of a pair has the target +1."""

    pairs: np.ndarray  # each problem's number
    starts: np.ndarray
    rows: np.ndarray  # for each variable: its position in the solver,
    members: np.ndarray  # its row of the Gram,
    rivals: np.ndarray  # the other class's place among its own class's rivals,
    targets: np.ndarray  # and its target

    def problems(self, costs: np.ndarray) -> Problems:
        """With each row of the Gram at its cost."""
        return classification(self.starts, self.rows, self.targets, costs[self.members])


class Tournament:
    """`order` lists the rows of the Gram that take part, by class; `counts` are the classes'."""

    def __init__(
        self, gram: Gram, order: np.ndarray, counts: np.ndarray, settings: Settings
    ) -> None:
        self._gram, self._order, self._counts, self._settings = gram, order, counts, settings
        self._offsets = np.append(0, np.cumsum(counts))
        self._groups = self._gather(
            min(_GROUP_ROWS, capacity(settings.memory // 4, np.float64) // 2)
        )
        self.tasks = [
            (a, b)
            for a, b in combinations_with_replacement(range(len(self._groups)), 2)
            if a < b or len(self._groups[a]) > 1
        ]
        # The largest go first, so that the threads finish together.
        self.tasks.sort(key=lambda task: -sum(len(self._members(self._groups[g])) for g in {*task}))
        self.worst_gap = 0.0

    def _gather(self, most_rows: int) -> list[range]:
        groups, first, rows = [], 0, 0
        for code, count in enumerate(self._counts.tolist()):
            if rows and rows + count > most_rows:
                groups.append(range(first, code))
                first, rows = code, 0
            rows += count
        return [*groups, range(first, len(self._counts))]

    def _members(self, group: range) -> np.ndarray:
        return self._order[self._offsets[group.start] : self._offsets[group.stop]]

    def _duels(self, task: tuple[int, int], members: np.ndarray) -> Duels:
        first, second = (self._groups[group] for group in task)
        sides = np.array([(a, b) for a in first for b in second if a < b])
        lengths = self._counts[sides].ravel()
        ends = np.cumsum(lengths)
        corners = self._offsets[sides] - self._offsets[first.start]
        if first != second:
            corners[:, 1] -= self._offsets[second.start] - self._offsets[first.stop]
        rows = np.repeat(corners.ravel() - (ends - lengths), lengths) + np.arange(ends[-1])
        rivals = sides[:, ::-1] - (1, 0)
        return Duels(
            pair_slots(len(self._counts))[sides[:, 0], rivals[:, 0]],
            np.concatenate([[0], ends[1::2]]),
            rows.astype(np.int32),
            members[rows],
            np.repeat(rivals.ravel(), lengths),
            np.repeat(np.array([1.0, -1.0] * len(sides)), lengths),
        )

    def _share(self, largest_task: int, workers: Workers) -> tuple[list[Part], int]:
        """The groups, with their squares if that pays, and the memory left for tasks."""
        gram, memory = self._gram, self._settings.memory
        parts = [Part(self._members(group)) for group in self._groups]
        cells = sum(len(part.members) ** 2 for part in parts)
        left = memory - cells * gram.dtype.itemsize
        worthwhile = largest_task <= _LARGEST_SHARED_TASK or is_small(gram, largest_task // 2)
        fits = 2 * left > memory and largest_task <= capacity(left // 2, gram.dtype)
        if len(self.tasks) == 1 or not (worthwhile and fits):
            return parts, memory

        def prepare(part: Part) -> Part:
            square = np.empty((len(part.members),) * 2, gram.dtype)
            gram.fill_square(square, 0, part.members, workers)
            return Part(part.members, square, gram.columns(part.members))

        return workers.map(prepare, parts, cells * gram.seconds), left

    def play(self, routine: Callable[[Solver, Duels], None], workers: Workers) -> None:
        """Call `routine` for each task. What a solver may hold does not depend on the threads."""
        sizes = sorted(len(self._members(group)) for group in self._groups)
        largest = sum(sizes[-2:])
        parts, memory = self._share(largest, workers)
        each = min(memory // min(2, len(self.tasks)), memory_for(largest))
        seconds = len(self._order) ** 2 * (self._gram.seconds + 1e-9) / 2
        at_once = min(len(self.tasks), max(1, memory // max(1, each)), workers.threads_for(seconds))
        if 2 * at_once <= workers.threads:  # the threads do better inside one task
            at_once = 1
        spare: queue.SimpleQueue[Workspace] = queue.SimpleQueue()
        for _ in range(at_once):
            spare.put(Workspace(each))

        def run(task: tuple[int, int]) -> float:
            workspace = spare.get()
            try:
                own = [parts[group] for group in dict.fromkeys(task)]
                solver = Solver(self._gram, self._settings, workers, own, workspace)
                routine(solver, self._duels(task, solver.members))
                return solver.worst_gap
            finally:
                spare.put(workspace)

        self.worst_gap = max(workers.map(run, self.tasks, seconds * (at_once > 1)))

    def ticks(self, solves: int) -> int:
        return TICKS * solves * len(self.tasks)
