"""Smooth losses of a block of scores, and the pass over dense rows that uses them."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.exponential import exp_all
from fastclf.kernels.jit import kernel
from fastclf.kernels.matmul import dots, flipped_times, stage_rows, times
from fastclf.kernels.vectors import larger, smaller

SOFTMAX, SIGMOID, SQUARED = range(3)


class Loss(NamedTuple):
    """SOFTMAX has one column of targets, the class. The others have a 0 or 1 for each output.

    SQUARED is half the squared distance from -1 or +1.
    """

    kind: int
    outputs: int
    targets: np.ndarray  # int32
    weights: np.ndarray


@kernel
def to_slopes(loss: Loss, members: np.ndarray, scores: np.ndarray, spare: np.ndarray) -> float:
    """Replace scores[k], those of row members[k], by its weighted loss's slopes; return the sum.

    Columns past the outputs are left alone. `spare` has a cell for each row and output.
    """
    kind, outputs, targets, weights = loss
    total = 0.0
    if kind != SQUARED:
        for k in range(len(members)):
            row, top = scores[k], -np.inf
            if kind == SIGMOID:
                for c in range(outputs):
                    spare[k * outputs + c] = -abs(row[c])
                continue
            for c in range(outputs):
                top = larger(np.float64(row[c]), top)
            for c in range(outputs):
                spare[k * outputs + c] = row[c] - top
            total += weights[members[k]] * (top - row[targets[members[k], 0]])
        exp_all(spare[: len(members) * outputs])
    product, weight = 1.0, 0.0  # one logarithm serves a run of rows of equal weight
    for k in range(len(members)):
        i, own = np.uint64(members[k]), 0.0
        row, shares, wanted = scores[k], spare[k * outputs :], targets[i]
        if weights[i] != weight or product > 1e100:
            total += weight * math.log(product)
            product, weight = 1.0, weights[i]
        if kind == SOFTMAX:
            for c in range(outputs):
                own += shares[c]
            factor = weight / own
            for c in range(outputs):
                row[c] = shares[c] * factor
            row[wanted[0]] = (shares[wanted[0]] - own) * factor
            product, own = product * own, 0.0
        else:
            for c in range(outputs):
                sign = 2.0 * wanted[c] - 1
                if kind == SQUARED:
                    own += 0.5 * (row[c] - sign) * (row[c] - sign)
                    row[c] = weight * (row[c] - sign)
                    continue
                margin, share = sign * row[c], np.float64(shares[c])
                product, own = product * (1 + share), own + larger(0.0, -margin)
                # 1 for a wrong sign, which is a toss-up, so it takes no branch.
                row[c] = -sign * weight * larger(share, math.copysign(1.0, -margin)) / (1 + share)
                if product > 1e200:
                    product, own = 1.0, own + math.log(product)
        total += weight * own
    return total + weight * math.log(product)


@kernel
def draw_by_bend(
    loss: Loss,
    slopes: np.ndarray,
    outputs: tuple[int, int],
    bends: np.ndarray,
    members: np.ndarray,
) -> tuple[int, float]:
    """Draw rows at even steps of their second derivatives, averaged over a range of outputs.

    A row that is worth a whole step stands for itself alone. Returns how many `members` there are
    and the total of all rows; the first `bends` are what each stands for.
    """
    total, (first, last) = 0.0, outputs
    for i in range(len(slopes)):
        weight, own = loss.weights[i], slopes[i, first:last]
        sizes = squares = 0.0
        for c in range(len(own)):
            sizes += abs(own[c])
            squares += own[c] * own[c]
        bend = larger(sizes - squares / weight, 0.0) / len(own) + 1e-12 * weight
        bends[i] = weight if loss.kind == SQUARED else bend
        total += bends[i]
    step = 0.0 if len(members) >= len(slopes) else total / len(members)
    count, owed = 0, step / 2
    for i in range(len(slopes)):
        bend = bends[i]
        owed += smaller(bend, step)
        if owed >= step and count < len(members):
            members[count], bends[count] = i, larger(bend, step)
            count, owed = count + 1, owed - step
    return count, total


class Block(NamedTuple):
    """One thread's room. `staged` holds a constant in the column after the features."""

    staged: np.ndarray
    scores: np.ndarray
    spare: np.ndarray
    is_turned: bool  # whether the table and its gradient are (output, padded feature and constant)


@kernel
def dense_pass(
    rows: np.ndarray,
    members: np.ndarray,
    frame: tuple[np.ndarray, np.ndarray],
    loss: Loss,
    table: np.ndarray,
    block: Block,
    out: tuple[np.ndarray, np.ndarray],
    stop: np.ndarray,
) -> float:
    """The loss of some rows under a table of (feature and constant, padded output).

    `out` is (every row's slopes, the gradient). Each row is read from memory once for both.
    """
    (staged, scores, spare, is_turned), (slopes, gradient), total = block, out, 0.0
    for top in range(0, len(members), len(staged)):
        if stop[0]:
            break
        part = members[top : smaller(top + len(staged), len(members))]
        own = scores[: len(part)]
        stage_rows(rows, part, frame[0], frame[1], staged)
        if is_turned:
            dots(staged, len(part), table, scores)
        else:
            times(staged, table, own)
        total += to_slopes(loss, part, own, spare)
        for k in range(len(part)):
            kept = slopes[np.uint64(part[k])]
            for c in range(len(kept)):
                kept[c] = own[k, c]
        left, right = (scores, staged[: len(part)]) if is_turned else (staged, own)
        flipped_times(left, 0, right, gradient, top > 0)
    return total
