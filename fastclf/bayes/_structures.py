"""Networks whose structure is given, or is the best tree."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar

from fastclf._core.parameters import NONE, Rule
from fastclf._core.workers import Workers
from fastclf._engines.tables.pairs import information, spanning_tree
from fastclf.bayes._network import Network, Parents, Training
from fastclf.naive_bayes._parameters import COLUMN, COLUMN_LIST

_STRUCTURE = Rule(
    "a dict from a column to its parent or list of parents",
    lambda value: (
        isinstance(value, Mapping)
        and all(map(COLUMN.allows, value))
        and all(map((NONE | COLUMN | COLUMN_LIST).allows, value.values()))
    ),
)


class BayesNetClassifier(Network):
    """A Bayesian network in which each column depends on the class and on the parents you name.

    It takes tables as `NaiveBayes` does, and cuts numeric columns into bins. A missing or unseen
    value adds no factor. Where it is a parent, its children are conditioned on the class and
    their other parents alone.

    Parameters
    ----------
    parents : dict
        From a column to its parent or list of parents, each by name or position. There must be
        no cycle. A column that is not listed depends on the class alone.
    alpha : float
        Added to every count. 0 is maximum likelihood, 1 is Laplace's rule.
    smooth_prior : bool
        Whether alpha is added to the classes' sizes too.
    n_bins : int or "auto"
        The most bins, of about equal weight, for a numeric column. "auto" is the cube root of
        the rows, from 3 to 20; but a column with at most min(32, sqrt(rows)) distinct values
        gets a bin for each.
    categorical, numeric : list of column names or positions, or "all"
        Columns to take as categories, or as numbers, whatever their type.
    max_table_mb : float
        Tables above this size in MiB are refused before they are made.
    n_jobs : int or None
        The most threads to use. None is all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : arrays of (class,)
    parents_ : dict
        Each column's parents besides the class.
    is_categorical_ : array of (column,)
    categories_, bin_edges_ : lists with an array for each column
        Its sorted categories, or the cuts between its bins; the other is empty.
    feature_log_prob_ : list of arrays of (class, parents' values..., value)
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = Network._rules | {"parents": NONE | _STRUCTURE}

    def __init__(
        self,
        parents: Any = None,
        *,
        alpha: float = 1.0,
        smooth_prior: bool = False,
        n_bins: int | str = "auto",
        categorical: Any = None,
        numeric: Any = None,
        max_table_mb: float = 1024,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            alpha, smooth_prior, n_bins, categorical, numeric, max_table_mb, n_jobs, verbose
        )
        self.parents = parents

    def _fit_structure(self, training: Training, workers: Workers) -> Parents:
        parents: Parents = [[] for _ in training.sizes]
        for child, given in (self.parents or {}).items():
            family = parents[self._position(child, "parents")]
            for parent in [given] if COLUMN.allows(given) else () if given is None else given:
                if (position := self._position(parent, "parents")) not in family:
                    family.append(position)
        try:
            TopologicalSorter(dict(enumerate(parents))).prepare()
        except CycleError as error:
            cycle = " -> ".join(repr(self._name(column)) for column in error.args[1])
            raise ValueError(f"`parents` has a cycle: {cycle}.") from None
        return parents


class TAN(Network):
    """Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, 1997).

    The columns form the tree with the most mutual information given the class. Parameters,
    attributes and gaps are as in `BayesNetClassifier`, but for:

    Parameters
    ----------
    root : column name or position
        The column that the tree's arrows lead away from. By default, the first that varies.

    Attributes
    ----------
    mutual_information_ : array of (column, column)
        Of each pair given the class, in nats, over the rows where both are known.
    """

    _rules: ClassVar[dict[str, Rule]] = Network._rules | {"root": NONE | COLUMN}

    def __init__(
        self,
        *,
        root: Any = None,
        alpha: float = 1.0,
        smooth_prior: bool = False,
        n_bins: int | str = "auto",
        categorical: Any = None,
        numeric: Any = None,
        max_table_mb: float = 1024,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            alpha, smooth_prior, n_bins, categorical, numeric, max_table_mb, n_jobs, verbose
        )
        self.root = root

    def _fit_structure(self, training: Training, workers: Workers) -> Parents:
        nodes = training.varying()
        first = int(nodes[0]) if len(nodes) else 0
        root = first if self.root is None else self._position(self.root, "root")
        self.mutual_information_ = information(training.pairs, self._budget(), workers)
        return spanning_tree(self.mutual_information_, nodes, root if root in nodes else first)
