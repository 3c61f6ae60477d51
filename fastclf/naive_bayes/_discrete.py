"""The smoothing and prior parameters of scikit-learn's discrete naive Bayes models."""

import warnings
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastclf._core.parameters import BOOLEAN, NONE, Rule
from fastclf._engines.scoring import logarithm
from fastclf.naive_bayes._explain import Explaining
from fastclf.naive_bayes._parameters import NOT_NEGATIVE, NUMBERS, class_prior

_LEAST_ALPHA = 1e-10


class Discrete(Explaining):
    _rules: ClassVar[dict[str, Rule]] = Explaining._rules | {
        "alpha": NOT_NEGATIVE | NUMBERS,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": NONE | NUMBERS,
        "smooth_prior": BOOLEAN,
    }
    class_log_prior_: np.ndarray

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        smooth_prior: bool = False,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.smooth_prior = smooth_prior
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_alpha(self) -> Any:
        """The smoothing in force: a float, or an array with one for each column."""
        alpha: Any
        if isinstance(self.alpha, Real):
            alpha = least = float(self.alpha)
        else:
            alpha = np.array(self.alpha, np.float64)
            if alpha.shape != (self.n_features_in_,):
                raise ValueError(
                    "When alpha is an array, it should contains `n_features`. Got "
                    f"{alpha.size} elements instead of {self.n_features_in_}."
                )
            if not ((least := alpha.min()) >= 0 and alpha.max() < np.inf):
                raise ValueError(
                    "All values in alpha must be greater than 0. Exactly 0 also works."
                )
        if least >= _LEAST_ALPHA or self.force_alpha:
            return alpha
        warnings.warn(
            f"alpha too small will result in numeric errors, setting alpha = {_LEAST_ALPHA:.1e}. "
            "Use `force_alpha=True` to keep alpha unchanged.",
            stacklevel=6,
        )
        return np.maximum(alpha, _LEAST_ALPHA)

    def _estimate_prior(self, alpha: Any) -> None:
        if self.smooth_prior and np.ndim(alpha):
            raise ValueError("smooth_prior=True needs one alpha, not one for each column.")
        counts = self.class_count_ if self.fit_prior else np.ones(len(self.classes_))
        prior = class_prior(counts, self.class_prior, alpha if self.smooth_prior else 0)
        self.class_log_prior_ = logarithm(prior)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
