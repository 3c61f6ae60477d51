"""Held-out rows, and cross-validation scores as scikit-learn's searches report them."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import train_test_split


def search_results(candidates: list[dict[str, Any]], scores: np.ndarray) -> dict[str, Any]:
    """`cv_results_`, without its timings, from scores[candidate, split]. NaN ranks last."""
    results: dict[str, Any] = {"params": candidates}
    for name in sorted({name for candidate in candidates for name in candidate}):
        values = [candidate.get(name) for candidate in candidates]
        numeric = all(isinstance(value, int | float | np.number) for value in values)
        results[f"param_{name}"] = np.array(values, None if numeric else object)
    scores = np.ascontiguousarray(scores, np.float64)
    results |= {f"split{split}_test_score": column for split, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
    return results | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": ranks,
    }


def hold_out(codes: np.ndarray, share: float, random: Any) -> list[np.ndarray]:
    """Rows to train on and rows to validate with, evenly by class where a row has one."""
    by_class = codes if codes.ndim == 1 else None
    try:
        parts = train_test_split(
            np.arange(len(codes)), test_size=share, random_state=random, stratify=by_class
        )
    except ValueError as error:
        raise ValueError(
            f"early_stopping cannot hold out {share:g} of the rows: {error}"
        ) from error
    if len(parts[1]) < 2:
        raise ValueError("The validation set is too small. Increase validation_fraction.")
    return list(parts)
