"""Slow, obvious versions of the split search and of prediction."""

import numpy as np


def cost(amounts, criterion):
    """Weight times impurity of some rows, from amounts[row, output, class]; mean over outputs."""
    sums = amounts.sum(axis=0)
    shares = sums / sums.sum(axis=1, keepdims=True)
    impurities = {
        "gini": lambda: 1 - (shares**2).sum(axis=1),
        "entropy": lambda: -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1),
        "error": lambda: 1 - shares.max(axis=1),
    }[criterion]()
    return impurities.mean() * sums[0].sum()


def goes_left(column, threshold, missing_left):
    return np.where(np.isnan(column), missing_left, column <= threshold)


def cuts(X, elders):
    """Every split, in the order in which ties are settled."""
    for feature in dict.fromkeys([*elders[:8], *range(X.shape[1])]):
        column = X[:, feature]
        values = np.unique(column[~np.isnan(column)])
        has_gaps = np.isnan(column).any()
        for threshold in values[:-1] / 2 + values[1:] / 2:
            majority = 2 * (column <= threshold).sum() > len(column)
            for missing_left in (False, True) if has_gaps else (majority,):
                yield feature, threshold, missing_left
        if has_gaps and len(values):
            yield feature, np.inf, False


def best_cut(X, amounts, elders, criterion, least_rows=1, least_weight=0):
    allowed = []
    for cut in cuts(X, elders):
        left = goes_left(X[:, cut[0]], *cut[1:])
        sides = amounts[left], amounts[~left]
        if all(len(side) >= least_rows and side[:, 0].sum() >= least_weight for side in sides):
            allowed.append((sum(cost(side, criterion) for side in sides), cut))
    if not allowed:
        return None
    lowest = min(total for total, _ in allowed)
    return next(cut for total, cut in allowed if total <= lowest + 1e-12 * amounts.sum())


def grow(X, amounts, depth, *limits, elders=()):
    """Each node's (feature, threshold, NaN goes left, rows), in depth-first order."""
    is_mixed = ((amounts.sum(axis=0) > 0).sum(axis=1) > 1).any()
    cut = best_cut(X, amounts, elders, *limits) if depth and is_mixed else None
    if cut is None:
        return [(-2, -2, False, len(X))]
    left = goes_left(X[:, cut[0]], *cut[1:])
    elders = (*elders, cut[0])
    below = [
        grow(X[side], amounts[side], depth - 1, *limits, elders=elders) for side in (left, ~left)
    ]
    return [(*cut, len(X)), *below[0], *below[1]]


def nodes_of(model):
    """A fitted tree in the form that `grow` returns."""
    tree = model.tree_
    arrays = tree.feature, tree.threshold, tree.missing_go_to_left, tree.n_node_samples
    return list(zip(*(array.tolist() for array in arrays), strict=True))


def one_hot(y, weights):
    y = y.reshape(len(y), -1)
    return np.eye(y.max() + 1)[y] * weights[:, None, None]


def path_of(tree, row):
    path = [0]
    while tree.children_left[node := path[-1]] != -1:
        value = np.float64(row[tree.feature[node]])
        left = goes_left(value, tree.threshold[node], tree.missing_go_to_left[node])
        path.append((tree.children_left if left else tree.children_right)[node])
    return path


def awkward_table(rng, n_rows, width):
    """Columns of each kind that the search treats in its own way."""

    def gaps(column):
        return np.where(rng.random(n_rows) < rng.choice([0.1, 0.6]), np.nan, column)

    def mostly_zero(column):
        return column * (rng.random(n_rows) < rng.choice([0.08, 0.5]))

    kinds = [
        lambda: rng.integers(0, 2, n_rows),
        lambda: rng.integers(-3, 4, n_rows),
        lambda: rng.integers(0, 256, n_rows),
        lambda: rng.normal(size=n_rows),
        lambda: -rng.lognormal(0, 30, n_rows),
        lambda: 1.7e9 + rng.integers(0, 1000, n_rows),
        lambda: np.full(n_rows, rng.choice([0, 7, np.nan])),
        lambda: mostly_zero(rng.normal(size=n_rows)),
        lambda: mostly_zero(rng.choice([-1, 1])),
        lambda: gaps(rng.normal(size=n_rows)),
        lambda: gaps(mostly_zero(rng.integers(-2, 3, n_rows))),
        lambda: gaps(rng.choice([-1.0, 0.0, 1.0])),
    ]
    return np.column_stack([kinds[kind]() for kind in rng.integers(len(kinds), size=width)]) * 1.0
