"""Joachims' search (1999) for the labels that give an SVM its widest margin."""

import numpy as np

from fastclf._engines.dual.problems import classification
from fastclf._engines.dual.solver import Solver

FIRST_COST = 1e-5  # of an unlabelled row, over C


def _switch(signs: np.ndarray, outputs: np.ndarray, most: int, least_gain: float) -> int:
    """Swap opposite labels whose slacks add up to more than 2, worst first. Each swap gains."""
    slacks = 1 - signs * outputs
    sides = [np.flatnonzero((signs == side) & (slacks > 0)) for side in (1, -1)]
    count = min(*map(len, sides), most)
    first, second = (side[np.argsort(-slacks[side], kind="stable")[:count]] for side in sides)
    gains = slacks[first] + slacks[second] > 2 + least_gain
    signs[first[gains]], signs[second[gains]] = -1, 1
    return int(gains.sum())


def transduce(
    solver: Solver, known: np.ndarray, costs: tuple[float, float], most_switches: int
) -> tuple[np.ndarray, np.ndarray]:
    """The signs and the outputs of the unlabelled rows, for each row of signs in `known`.

    The solver's rows are the labelled ones and then the others, and `costs` are C for each sort.
    The share of positive rows stays that of the labelled ones.
    """
    (count, labelled), length, solution = known.shape, len(solver.members), None
    starts, rows = length * np.arange(count + 1), np.tile(np.arange(length, dtype=np.int32), count)
    signs, solver.solves_again = np.ones((count, length)), True
    signs[:, :labelled], guesses, targets = known, signs[:, labelled:], signs.ravel()

    def solve(cost: float) -> np.ndarray:
        nonlocal solution, targets
        own = np.tile(np.where(np.arange(length) < labelled, costs[0], cost), count)
        before, targets = targets, signs.flatten()
        problems = classification(starts, rows, targets, own)
        if solution is not None:
            solution.residual[:] += targets - before
        solution = solver.solve(problems, solution and solution.warm(problems))
        return solution.outputs(problems).reshape(count, length)[:, labelled:]

    outputs = solve(0.0)
    for own, scores, share in zip(guesses, outputs, (known > 0).mean(axis=1), strict=True):
        own[np.argsort(-scores, kind="stable")[round(share * len(own)) :]] = -1
    cost = min(FIRST_COST * costs[0], costs[1])
    while True:
        outputs = solve(cost)
        for _ in range(length):  # rounding alone could make it go round in circles
            if not sum(
                _switch(*pair, most_switches, solver.settings.tol)
                for pair in zip(guesses, outputs, strict=True)
            ):
                break
            outputs = solve(cost)
        if cost == costs[1]:
            return guesses, outputs
        cost = min(2 * cost, costs[1])
