"""Cross-validation scores in the form that scikit-learn's searches report."""

from typing import Any

import numpy as np
from scipy.stats import rankdata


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
