"""A fitted tree as three arrays, and what can be worked out from them alone."""

from typing import Any, NamedTuple

import numpy as np

from fastclf._core.sparse import public_csr
from fastclf.kernels.forest import cut_weakest_links

LEAF = -1
_UNDEFINED = -2


class Tree(NamedTuple):
    """Each array has an entry for each node. Parents come first, and left before right."""

    links: np.ndarray  # int64 rows: left child, right child, feature, NaN goes left, row count
    measures: np.ndarray  # rows: threshold, impurity, weight
    values: np.ndarray  # [node, label]: the classes' shares, one output after another


def importances(tree: Tree, width: int) -> np.ndarray:
    """Each feature's part of the total decrease in impurity."""
    costs, forks = _costs(tree), np.flatnonzero(tree.links[0] != LEAF)
    left, right, features = tree.links[:3, forks]
    decreases = costs[forks] - costs[left] - costs[right]
    decreases[decreases < 1e-14 * costs[forks]] = 0  # only rounding
    sums = np.bincount(features, decreases, width).astype(np.float64, copy=False)
    return sums / total if (total := decreases.sum()) > 0 else sums


def _costs(tree: Tree) -> np.ndarray:
    _, impurities, weights = tree.measures
    return impurities * (weights / weights[0])


def pruning_path(tree: Tree) -> np.ndarray:
    """The alphas at which branches fall, and the impurity of the leaves after each."""
    return cut_weakest_links(tree.links, _costs(tree), np.inf)[2]


def pruned(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree of least impurity + alpha * leaves."""
    kept, cut, _ = cut_weakest_links(tree.links, _costs(tree), alpha)
    links, measures = tree.links.compress(kept, axis=1), tree.measures.compress(kept, axis=1)
    links[:2] = np.where(
        links[:2] == LEAF, LEAF, (np.cumsum(kept) - 1).take(links[:2], mode="clip")
    )
    links[:4, cut[kept]] = [[LEAF], [LEAF], [_UNDEFINED], [0]]
    measures[0, cut[kept]] = _UNDEFINED
    return Tree(links, measures, tree.values[kept])


def paths(tree: Tree, leaves: np.ndarray) -> Any:
    """A sparse matrix that marks the nodes from the root to each of these leaves."""
    reached, positions = np.unique(leaves, return_inverse=True)
    count, forks = len(tree.values), np.flatnonzero(tree.links[0] != LEAF)
    parents = np.zeros(count, np.int64)
    parents[tree.links[:2, forks]] = forks
    owners, nodes = [np.arange(len(reached))], [reached]
    while (rising := nodes[-1] > 0).any():
        owners.append(owners[-1][rising])
        nodes.append(parents[nodes[-1][rising]])
    marks = np.sort(np.concatenate(owners) * count + np.concatenate(nodes))
    starts = np.searchsorted(marks, np.arange(len(reached) + 1) * count)
    return public_csr(np.ones(len(marks), np.intp), marks % count, starts, count)[positions]
