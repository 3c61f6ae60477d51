"""The Laplacian support vector machine."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator
from sklearn.utils import check_random_state

from fastclf._core.estimator import fits
from fastclf._core.parameters import Rule, integer, number, one_of
from fastclf._core.rows import Rows, query_rows, refuse_overflow
from fastclf._core.sparse import moved
from fastclf._core.workers import Workers
from fastclf._engines.dual.manifold import (
    WEIGHTS,
    ExactSpace,
    LandmarkSpace,
    Space,
    chosen_weight,
    margin_scale,
    suits_exact_space,
)
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import far_centre
from fastclf._engines.pairwise.gram.expansion import Expansion, Mixture
from fastclf._engines.pairwise.gram.units import gram_matrix
from fastclf.semi_supervised._base import Partial
from fastclf.semi_supervised._machines import SemiSupervisedMachine
from fastclf.svm._base import DEGREE, GAMMA
from fastclf.svm._voting import class_scores, winners

_MOST_JUDGED = 1000  # labelled rows that choose the weight and the scale of C
_FUNCTION_RULES = one_of("rbf", "poly"), number(0), number(0), DEGREE


class LaplacianSVC(SemiSupervisedMachine):
    """An SVM whose output must also change little between neighbouring rows.

    This is the manifold regularisation of Belkin, Niyogi and Sindhwani (2006). For each pair of
    classes it minimises C_ * hinge losses + (|f|^2 + graph_weight * f' L^graph_degree f) / 2,
    where L is the Laplacian of the graph of all rows, over their mean degree.

    Parameters
    ----------
    C : float
        As in `SVC`. The graph term shrinks the space that f lives in, so the fit uses `C_`: C
        times the factor by which the squared distances between the classes have shrunk.
    graph_weight : float or "auto"
        0 gives `SVC` on the labelled rows. "auto" is the highest of 1e6, 1e4, ..., 0.01 that
        does about as well as any when each label in turn is left out.
    n_neighbors, graph_degree : int
        The edges of each row, and the power of the Laplacian.
    kernel : "rbf", "linear" or "poly"
    gamma : float, "graph", "scale" or "auto"
        "graph" is "scale", unless an RBF that wide could not follow the graph. Then it is
        1 / (2 * d)**2, where d is the median distance in the basis to the farthest neighbour.
    degree, coef0, tol
        As in `SVC`.
    max_basis : int
        Up to so many rows, the answer is exact. With more, f is an expansion on this many: the
        labelled rows, up to half of it, and a random sample of the others.
    unlabelled : label
        What y holds for a row without a label. None stands for None and NaN.
    random_state : int, RandomState or None
        Seeds that sample.
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : array of (classes,)
    transduction_ : array of (rows,)
        The given labels, and the predictions for the other training rows.
    basis_ : the rows of the expansion
        For the linear kernel, rows far from the origin are moved near to it.
    dual_coef_, intercept_ : arrays of (pairs of classes, rows of the basis) and (pairs,)
        A positive margin votes for the pair's lower class.
    C_, graph_weight_ : float
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **SemiSupervisedMachine._rules,
        "gamma": one_of("graph") | GAMMA,
        "graph_weight": one_of("auto") | number(0, 1e12, "[]"),
        "n_neighbors": integer(1),
        "graph_degree": integer(1, 10),
        "max_basis": integer(2, 20_000),
    }
    _kernel: list[Any]

    def __init__(
        self,
        *,
        C: float = 10.0,
        graph_weight: Any = "auto",
        n_neighbors: int = 7,
        graph_degree: int = 2,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: Any = "graph",
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_basis: int = 3000,
        unlabelled: Any = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.graph_weight = graph_weight
        self.n_neighbors = n_neighbors
        self.graph_degree = graph_degree
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.max_basis = max_basis
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _penalty(self, rows: Any) -> Any:
        graph = self._graph(rows, self.n_neighbors)
        degrees = graph.sum(axis=1)
        laplacian = aslinearoperator(
            (sp.diags_array(degrees) - graph).tocsr() / max(degrees.mean(), 1e-300)
        )
        return laplacian ** int(self.graph_degree)

    def _landmarks(self, partial: Partial) -> np.ndarray:
        if len(partial.codes) <= self.max_basis:
            return np.arange(len(partial.codes))
        random = check_random_state(self.random_state)
        first = random.permutation(partial.labelled)[: self.max_basis // 2]
        others = random.permutation(np.setdiff1d(np.arange(len(partial.codes)), first))
        return np.sort(np.append(first, others[: self.max_basis - len(first)]))

    def _solve(
        self, X: Any, function: Function, codes: np.ndarray, gain: float
    ) -> tuple[np.ndarray, Any]:
        """The labelled rows that support the model, and their coefficients in each pair."""
        self.C_ = float(self.C) * gain
        inner = self._svc(function, self.C_).fit(X, codes)
        self.intercept_ = inner._sign * inner.intercept_
        return inner.support_, inner._mixture().matrix()

    def _narrowed(self, function: Function, basis: Any) -> Function:
        if self.gamma != "graph" or function.name != "rbf":
            return function
        reach = float(np.median(self._nearest(basis, self.n_neighbors)[0][:, -1]))
        return function._replace(
            gamma=max(function.gamma, (2 * reach) ** -2 if reach > 1e-100 else 0)
        )

    def _fit_on_graph(self, partial: Partial, function: Function, workers: Workers) -> np.ndarray:
        """The coefficients of `basis_`."""
        rows, codes = partial.rows, partial.codes[partial.labelled]
        penalty = self._penalty(rows)
        space: Space
        heaviest = max(WEIGHTS) if self.graph_weight == "auto" else self.graph_weight
        if len(partial.codes) <= self.max_basis and suits_exact_space(rows, function, heaviest):
            space = ExactSpace(rows, partial.labelled, penalty, function, workers)
        else:
            space = LandmarkSpace(rows, partial.labelled, self.basis_, penalty, function, workers)
        some = slice(None, None, 1 + len(codes) // _MOST_JUDGED)
        weight = self.graph_weight_ = (
            chosen_weight(space, codes, some)
            if self.graph_weight == "auto"
            else float(self.graph_weight)
        )
        own = rows[partial.labelled[some]]
        before = margin_scale(gram_matrix(own, own, function, workers), codes[some])
        gain = before / margin_scale(space.gram(weight, some), codes[some])
        return space.lifted(weight, *self._solve(*space.problem(weight), codes, gain))

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """y holds `unlabelled` for each row that has no label."""
        partial, workers = self._partial(X, y), self._workers()
        function = self._function(partial, "scale" if self.gamma == "graph" else self.gamma)
        rest, centre = Rows(partial.rows[partial.unlabelled], checked=True), None
        if function.name == "linear":  # whose expansions assume coefficients that sum to 0
            function, centre = Function("poly"), far_centre(partial.rows)
            partial = partial._replace(rows=moved(partial.rows, centre))
        if self.graph_weight:
            self.basis_ = partial.rows[self._landmarks(partial)]
            function = self._narrowed(function, self.basis_)
            coef = self._fit_on_graph(partial, function, workers)
        else:
            rows = partial.rows[partial.labelled]
            support, own = self._solve(rows, function, partial.codes[partial.labelled], 1)
            self.basis_, coef, self.graph_weight_ = rows[support], own.toarray(), 0.0
        self.dual_coef_, self._kernel = np.ascontiguousarray(coef), [*function]
        if centre is not None:
            self.intercept_ -= self.dual_coef_ @ (self.basis_ @ centre)
        self._derived = self._derive()
        self._transduce(partial, self._answer(rest, winners) if len(rest) else partial.unlabelled)
        return self

    def _check_loaded(self) -> None:
        super()._check_loaded()
        pairs, rules = math.comb(len(self.classes_), 2), _FUNCTION_RULES
        self._require(isinstance(self._kernel, list) and len(self._kernel) == len(rules), "_kernel")
        for rule, value in zip(rules, self._kernel, strict=True):
            self._require(rule.allows(value), "_kernel")
        self._expect("dual_coef_", pairs, None)
        self._expect("intercept_", pairs)
        self._expect_rows("basis_", self.dual_coef_.shape[1])

    def _derive(self) -> Expansion:
        basis = Rows(self.basis_, checked=True).read()
        return Expansion(basis, Function(*self._kernel), Mixture.dense(self.dual_coef_))

    def _answer(self, rows: Rows, finish: Any) -> np.ndarray:
        workers = self._workers()

        def answer(batch: Rows) -> Any:
            margins = self._derived.evaluate(batch.read(), workers) + self.intercept_
            refuse_overflow(np.abs(margins).max())
            return finish(margins, len(self.classes_), workers)

        return rows.answer(answer, 8 * len(self.intercept_), workers)

    def decision_function(self, X: Any) -> np.ndarray:
        """As `SVC`'s: a score for each class, or for the second of two."""
        return self._answer(query_rows(self, X), class_scores)

    def predict(self, X: Any) -> np.ndarray:
        codes = self._answer(query_rows(self, X), winners)
        return self.classes_[codes]
