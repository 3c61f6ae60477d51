"""A fitted tree's arrays under the names that scikit-learn gives them."""

from typing import Any

import numpy as np

from fastclf._core.rows import as_rows
from fastclf._core.workers import Workers
from fastclf._engines.splits.trees import LEAF, Tree, importances, paths
from fastclf._engines.splits.voting import Voters


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


class TreeView:
    """The `tree_` attribute. Its arrays have an entry for each node, and are read-only."""

    def __init__(self, tree: Tree, n_features: int, n_classes: np.ndarray, depth: int) -> None:
        self._tree = tree
        self.n_features, self.n_classes, self.max_depth = n_features, n_classes, depth
        self.n_outputs, self.max_n_classes = len(n_classes), int(n_classes.max())
        self.node_count = self.capacity = len(tree.values)
        self.n_leaves = (self.node_count + 1) // 2
        self.children_left, self.children_right, self.feature = _read_only(tree.links[:3])
        self.missing_go_to_left, self.n_node_samples = _read_only(tree.links[3:])
        self.threshold, self.impurity, self.weighted_n_node_samples = _read_only(tree.measures)

    @property
    def value(self) -> np.ndarray:
        """value[node, output, class] is the class's share of the node's weight."""
        if self.n_outputs == 1:
            return _read_only(self._tree.values[:, None])
        padded = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        padded[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = self._tree.values
        return _read_only(padded)

    def apply(self, X: Any) -> np.ndarray:
        """The node number of each row's leaf."""
        return Voters([self._tree], self.n_features).apply(as_rows(X, allow_nan=True), Workers())

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix that marks the nodes which each row passes."""
        return paths(self._tree, self.apply(X))

    def predict(self, X: Any) -> np.ndarray:
        """`value` at each row's leaf, without the axis for outputs if there is only one."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each feature's decrease in impurity; if `normalize`, as a share of the whole."""
        shares = importances(self._tree, self.n_features)
        if normalize:
            return shares
        costs = self.impurity * self.weighted_n_node_samples / self.weighted_n_node_samples[0]
        return shares * (costs[0] - costs[self.children_left == LEAF].sum())
