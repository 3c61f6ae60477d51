"""Growing trees on all cores: large nodes by their columns, small ones as whole subtrees."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastclf._core.rows import Rows
from fastclf._core.workers import INLINE_SECONDS, Workers
from fastclf._engines.splits.columns import prepare_columns
from fastclf._engines.splits.trees import Tree, pruned
from fastclf.kernels.splits import Bud, Grower

LIGHTEST = 1e-250  # of the weights above 0, when the heaviest is about 1
_SUBTREES_PER_THREAD = 6
_HISTOGRAM_SIZE = 256 * 8  # bins and lanes
_LEAST_ROWS_TO_MEMOISE = 512  # of a class, on average; the memo then takes at most 2 bytes a cell


class Limits(NamedTuple):
    """What a tree may do. Names that scikit-learn has mean the same here, as counts."""

    criterion: str = "gini"
    max_depth: int = 1
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    n_drawn: int = 0  # features drawn at each node; 0 means all of them, prepared once
    random_cuts: bool = False
    trends: np.ndarray | None = None  # int8 monotonic constraints
    n_outputs: int = 1


class TreeGrower:
    """Grows trees on one X, for any labels and weights.

    Each row has `per_row` labels below `n_labels`: one, one for each output, or one for each class
    that it partly belongs to. Without `reusable`, growing a tree uses up the prepared columns.
    """

    def __init__(
        self,
        rows: Rows,
        limits: Limits,
        workers: Workers,
        n_labels: int,
        per_row: int = 1,
        reusable: bool = True,
    ) -> None:
        columns = prepare_columns(rows, workers, presort=not limits.n_drawn)
        spare = np.empty_like(columns.entries) if reusable else columns.entries
        if columns.kept is not None and limits.trends is not None:
            limits = limits._replace(trends=limits.trends[columns.kept])
        columns = columns._replace(spare_entries=spare)
        # Boosting reweighs only the classes that the last tree's leaves voted for. The histograms
        # of the others can be kept, which pays if reading one is quicker than counting it.
        spares_classes = per_row == 1 and limits.max_depth < math.log2(n_labels)
        if reusable and spares_classes and len(rows) >= _LEAST_ROWS_TO_MEMOISE * n_labels:
            size = len(columns.blocks) * n_labels * _HISTOGRAM_SIZE
            columns = columns._replace(memo=np.empty(size, np.uint32) if size else None)
        self._grower = Grower(columns, limits, n_labels, per_row, workers)
        self._kept, self._limits, self._workers = columns.kept, limits, workers
        self._shape = len(rows), per_row

    def grow(
        self,
        labels: np.ndarray,
        weights: np.ndarray,
        seed: int = 0,
        votes: np.ndarray | None = None,
    ) -> Tree:
        """A tree for int32 labels and their weights, which lie within LIGHTEST..1 / LIGHTEST.

        Rows of weight 0 are absent, but not all may be. `votes` (int32) gets the class of each
        present row's leaf, before any pruning.
        """
        buds = self._grower.plant(labels.reshape(self._shape), weights.reshape(self._shape), seed)
        if self._limits.max_leaf_nodes is not None:
            self._grow_best_first(buds, self._limits.max_leaf_nodes)
        elif buds:
            self._grow_fully(buds[0])
        links, measures, values = self._grower.harvest(votes)
        if self._kept is not None:
            links[2] = np.where(links[2] < 0, links[2], self._kept.take(links[2], mode="clip"))
        tree = Tree(links, measures, values)
        return pruned(tree, self._limits.ccp_alpha) if self._limits.ccp_alpha else tree

    def _seconds_to_finish(self, bud: Bud) -> float:
        return bud.cost * min(self._limits.max_depth - bud.depth, 3 * math.log2(bud.n_rows))

    def _grow_fully(self, root: Bud) -> None:
        grower, workers = self._grower, self._workers
        if self._seconds_to_finish(root) < INLINE_SECONDS:
            grower.finish(root)
            return
        few_rows = root.n_rows / (_SUBTREES_PER_THREAD * workers.threads)
        large, small = [root], []
        while large:
            bud = large.pop()
            if bud.n_rows <= few_rows:
                small.append(bud)
            elif grower.search(bud) is not None:
                large += grower.split(bud)

        def finish(bud: Bud) -> None:
            grower.finish(bud)
            workers.advance(bud.n_rows)

        if small:
            small.sort(key=lambda bud: -bud.cost)
            with workers.progress(sum(bud.n_rows for bud in small), "subtrees", "row"):
                workers.map(finish, small, sum(map(self._seconds_to_finish, small)))

    def _grow_best_first(self, buds: list[Bud], most_leaves: int) -> None:
        frontier: list[tuple[float, int, Bud]] = []
        arrivals = itertools.count()
        for _ in range(most_leaves - 1):
            for bud in buds:
                if (decrease := self._grower.search(bud)) is not None:
                    heapq.heappush(frontier, (-decrease, next(arrivals), bud))
            if not frontier:
                break
            buds = self._grower.split(heapq.heappop(frontier)[2])
