"""The parameters that the two semi-supervised SVMs share with `SVC`."""

from typing import Any, ClassVar

import numpy as np

from fastclf._core.parameters import POSITIVE, Rule, number, one_of
from fastclf._core.rows import Rows
from fastclf._engines.pairwise.gram.base import Function
from fastclf.semi_supervised._base import Partial, SemiSupervised
from fastclf.svm import SVC
from fastclf.svm._base import DEGREE, GAMMA
from fastclf.svm._training import Training


class SemiSupervisedMachine(SemiSupervised):
    _rules: ClassVar[dict[str, Rule]] = {
        **SemiSupervised._rules,
        "C": POSITIVE,
        "kernel": one_of("rbf", "linear", "poly"),
        "degree": DEGREE,
        "gamma": GAMMA,
        "coef0": number(0),
        "tol": POSITIVE,
    }
    C: float
    kernel: str
    degree: int
    gamma: Any
    coef0: float
    tol: float

    def _function(self, partial: Partial, asked: Any) -> Function:
        """A gamma of "scale" goes by all rows, labelled or not."""
        rows, everyone = Rows(partial.rows, checked=True), np.arange(len(partial.codes))
        gamma = Training(rows, None, self.kernel, everyone, self._workers()).gamma(asked)
        return Function(self.kernel, gamma, float(self.coef0), int(self.degree))

    def _svc(self, function: Function, C: float) -> SVC:
        kernel, gamma, coef0, degree = function
        return SVC(
            C=C,
            kernel=kernel,
            gamma=gamma,
            coef0=coef0,
            degree=degree,
            tol=self.tol,
            n_jobs=self.n_jobs,
        )
