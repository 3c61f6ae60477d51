"""The base of every estimator: checked parameters, all-or-nothing fits, derived state."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, cast

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastclf._core.parameters import N_JOBS, VERBOSE, Rule
from fastclf._core.workers import Workers


class Estimator(BaseEstimator):
    """Fitted state is plain arrays, scalars and nested estimators.

    Whatever depends on the CPU in hand, or can be rebuilt from that state, is returned by
    `_derive` and kept in `_derived`, which is made at fit and at load and never stored.
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_jobs": N_JOBS, "verbose": VERBOSE}
    n_jobs: int | None
    verbose: int
    n_features_in_: int
    _derived: Any

    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _derive(self) -> Any:
        return None

    def _check_loaded(self) -> None:
        """Raise ValueError unless the fitted state is consistent. Not run after a fit."""

    def _check_parameters(self, *names: str) -> None:
        """Check the named parameters, or all of them."""
        for name in names or self._rules:
            self._rules[name].check(getattr(self, name), name, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _check_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes longer than a small prediction.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_derived"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._check_loaded()
            self._derived = self._derive()


def fits[Method: Callable[..., Any]](method: Method) -> Method:
    """Wrap a fitting method: check the parameters, and keep the old model if the fit fails.

    The method must rebind fitted attributes, not change them in place. `_derived` is rebuilt
    afterwards, unless the method has set it.
    """

    @functools.wraps(method)
    def fit(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_parameters()
        before = dict(vars(self))
        try:
            result = method(self, *args, **kwargs)
            if vars(self).get("_derived") is before.get("_derived"):
                self._derived = self._derive()
        except BaseException:
            self.__dict__ = before
            raise
        return result

    return cast(Method, fit)
