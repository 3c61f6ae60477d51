"""Room for the solver of two classes under an L1 penalty."""

import numpy as np

from fastclf.kernels.lasso import BY_ROW, BY_WEIGHT, Lasso

_LARGEST_HESSIAN = 400


def lasso_problem(
    is_logistic: bool,
    signs: np.ndarray,
    costs: np.ndarray,
    penalties: np.ndarray,
    ridges: np.ndarray,
) -> Lasso:
    side = min(len(penalties), _LARGEST_HESSIAN)
    room = np.zeros((BY_ROW, len(signs))), np.empty((BY_WEIGHT, len(penalties)))
    return Lasso(is_logistic, signs, costs, penalties, ridges, *room, np.empty((side, side)))
