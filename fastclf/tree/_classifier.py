"""The decision tree."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, clone
from sklearn.utils import Bunch, Tags, metadata_routing

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import Rule
from fastclf._core.rows import query_rows, training_rows
from fastclf._core.targets import check_labels, check_weights, encode_labels
from fastclf._engines.splits import rules, trees
from fastclf._engines.splits.growth import TreeGrower
from fastclf._engines.splits.trees import Tree
from fastclf._engines.splits.voting import Voters
from fastclf.tree import _settings
from fastclf.tree._view import TreeView


class DecisionTreeClassifier(MultiOutputMixin, ClassifierMixin, Estimator):
    """A classification tree (CART) with an exact split search.

    Thresholds lie midway between neighbouring values. Tied splits go to the feature used nearest
    the root on the node's path (in the top 8 levels), then the lowest feature, then the lowest
    threshold. NaN goes to the better side. X may be sparse, and y may have several outputs.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "error"}, default="gini"
        What a split lowers. "log_loss" is "entropy"; "error" is the weight misclassified.
    splitter : {"best", "random"}, default="best"
        Try every threshold of a feature, or a single random one.
    max_depth : int, default=None
    min_samples_split : int or float, default=2
        The rows that a node needs to be split. A float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The rows that a leaf needs.
    min_weight_fraction_leaf : float, default=0.0
        The share of all weight that a leaf needs.
    max_features : int, float, "sqrt" or "log2", default=None
        Features drawn for each split. More are drawn if none of them can split the node.
    random_state : int or RandomState, default=None
        Matters only with `max_features` or `splitter="random"`.
    max_leaf_nodes : int, default=None
        Make the best splits first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least decrease in impurity, times the node's share of all weight, for a split.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the sample weights. A list has a dict for each output.
    ccp_alpha : float, default=0.0
        Prune to the subtree of least impurity + ccp_alpha * leaves.
    monotonic_cst : array of 1, 0 and -1, default=None
        Whether the second of two classes may only grow more (1) or less (-1) likely with a feature.
    n_jobs : int, default=None
        Threads; None means all that are allowed.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
    n_classes_ : int, or an ndarray with one for each output
    n_outputs_, max_features_, n_features_in_ : int
    feature_names_in_ : ndarray, if X had column names
    feature_importances_ : ndarray of shape (n_features,)
    tree_ : object
        `feature`, `threshold`, `children_left`, `value` and scikit-learn's other node arrays.
    """

    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | _settings.TREE_RULES
    # check_input is accepted for scikit-learn's ensembles. The checks always run.
    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": metadata_routing.UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. A row of weight 0 is the same as an absent one."""
        rows = training_rows(self, X, allow_nan=True)
        y = check_labels(y, rows, multi_output=True)
        given = check_weights(sample_weight, rows)
        classes, labels = _encode_outputs(y, given)
        sizes = [len(each) for each in classes]
        limits = _settings.limits_of(self, rows.shape, sizes)
        weights, exponent = np.ones(len(rows)) if given is None else given, 0
        if self.class_weight is not None:
            factors = _settings.class_factors(self.class_weight, y)
            weights, exponent = _settings.in_range(weights, factors)
        elif given is not None:
            weights, exponent = _settings.in_range(weights, None)
        if len(sizes) > 1:
            weights = weights.repeat(len(sizes))
        seed = _settings.seed_of(self.random_state) if limits.n_drawn else 0
        workers = self._workers()
        with workers.progress(len(rows), "fit", "row"):
            grower = TreeGrower(rows, limits, workers, sum(sizes), len(sizes), reusable=False)
            tree = grower.grow(labels, weights, seed)
        self._adopt(tree, exponent, classes, rows.shape[1])
        return self

    def _adopt(self, tree: Tree, exponent: int, classes: list[np.ndarray], width: int) -> None:
        """Become this tree, which was grown with weights divided by 2**exponent."""
        if exponent:  # a sum of finite weights may be infinite, so only their ratios are kept then
            tree.measures[2] *= 2.0 ** min(exponent, 1023 - int(tree.measures[2, 0]).bit_length())
        self._links, self._measures, self._values = tree
        self.n_features_in_, self.n_outputs_ = width, len(classes)
        self.max_features_ = _settings.count_features(self.max_features, width)
        self.classes_: Any = classes[0] if len(classes) == 1 else classes
        self.n_classes_: Any = (
            len(classes[0]) if len(classes) == 1 else np.array([len(each) for each in classes])
        )

    @property
    def _tree(self) -> Tree:
        self._check_fitted()
        return Tree(self._links, self._measures, self._values)

    def _derive(self) -> Voters:
        outputs = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        sizes, count = [len(each) for each in outputs], len(self._values)
        shapes = [array.shape for array in self._tree]
        if shapes != [(5, count), (3, count), (count, sum(sizes))] or not np.array_equal(
            sizes, np.ravel(self.n_classes_)
        ):
            raise ValueError("The tree's arrays do not match each other, or its classes.")
        return Voters([self._tree], self.n_features_in_)

    @property
    def tree_(self) -> TreeView:
        tree = self._tree
        return TreeView(tree, self.n_features_in_, np.atleast_1d(self.n_classes_), self.get_depth())

    @property
    def feature_importances_(self) -> np.ndarray:
        return trees.importances(self._tree, self.n_features_in_)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        self._check_fitted()
        return int(self._derived.depth)

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self._tree.values) + 1) // 2

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node number of each row's leaf."""
        rows = query_rows(self, X, allow_nan=True)
        return self._derived.apply(rows, self._workers())

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix that marks the nodes which each row passes."""
        return trees.paths(self._tree, self.apply(X))

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The heaviest class in each row's leaf; of equals, the lowest."""
        rows = query_rows(self, X, allow_nan=True)
        if self.n_outputs_ == 1:
            return self.classes_.take(self._derived.apply(rows, self._workers(), votes=True))
        return self._labels_at(self._derived.apply(rows, self._workers()))

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The classes' shares of each row's leaf; for several outputs, a list of them."""
        shares = self._shares_at(self.apply(X))
        return shares[0] if self.n_outputs_ == 1 else shares

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            logs = [np.log(shares) for shares in self._shares_at(self.apply(X))]
        return logs[0] if self.n_outputs_ == 1 else logs

    def _shares_at(self, nodes: np.ndarray) -> list[np.ndarray]:
        shares = self._values.take(nodes, axis=0)
        return (
            [shares] if self.n_outputs_ == 1 else np.hsplit(shares, self.n_classes_.cumsum()[:-1])
        )

    def _labels_at(self, nodes: np.ndarray) -> np.ndarray:
        """[node, output]"""
        classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        outputs = zip(classes, self._shares_at(nodes), strict=True)
        return np.column_stack([each.take(shares.argmax(axis=1)) for each, shares in outputs])

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the full tree loses a branch, and its `impurities` then."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = trees.pruning_path(full._tree)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def rules(
        self, feature_names: Any = None, digits: int | None = None, missing: bool = False
    ) -> str:
        """The tree as text: an IF-THEN rule for each leaf, one a line.

        Names default to the data frame's, or x0, x1, ... Thresholds are exact unless rounded to
        `digits` significant digits. With `missing`, each condition says whether NaN meets it.
        """
        tree, words = self._tree, rules.wording(self, feature_names, digits, missing)
        nodes = np.arange(len(tree.values))
        labels = self._labels_at(nodes)
        shares = np.column_stack([each.max(axis=1) for each in self._shares_at(nodes)])
        return "\n".join(
            f"{premise} THEN {', '.join(map(str, labels[leaf]))} "
            f"({', '.join(f'{share:.0%}' for share in shares[leaf])} of {tree.links[4, leaf]})"
            for leaf, premise in rules.premises(tree, words)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        return tags


def _encode_outputs(
    y: np.ndarray, weights: np.ndarray | None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each output's classes, and labels that number all those classes in one run."""
    if y.ndim == 1:
        classes, labels = encode_labels(y, weights)
        return [classes], labels
    outputs = [encode_labels(column, weights) for column in y.T]
    firsts = np.cumsum([0, *(len(each) for each, _ in outputs[:-1])], dtype=np.int32)
    return [each for each, _ in outputs], np.column_stack([codes for _, codes in outputs]) + firsts
