"""From the margins of one-vs-one problems to votes and probabilities.

Pairs are in the order (0, 1), (0, 2), ..., (1, 2), ...; a positive margin is for the lower class.
"""

import math

import numpy as np

from fastclf.kernels.exponential import exp
from fastclf.kernels.jit import any_order_kernel
from fastclf.kernels.vectors import larger, smaller

LEAST_SHARE = 1e-7  # of a pair's probability, for either class


@any_order_kernel
def elect(margins: np.ndarray, votes: np.ndarray, winners: np.ndarray) -> None:
    """The class with the most wins, and the lowest of those. `votes` has room for each class."""
    count = len(votes)
    for i in range(len(margins)):
        for own in range(count):
            votes[own] = 0
        at = best = 0
        for own in range(count):
            duels, rivals, wins = margins[i][at:], votes[own + 1 :], 0
            for j in range(len(rivals)):
                wins += duels[j] > 0
                rivals[j] += not duels[j] > 0
            votes[own] += wins
            at += len(rivals)
            best = own if votes[own] > votes[best] else best
        winners[i] = best


@any_order_kernel
def score_classes(margins: np.ndarray, sums: np.ndarray, scores: np.ndarray) -> None:
    """Each class's wins, plus its summed margins squeezed into (-1/3, 1/3) to break ties."""
    for i in range(len(margins)):
        for own in range(len(sums)):
            scores[i, own] = sums[own] = 0.0
        at = 0
        for own in range(len(sums)):
            duels, votes, totals = margins[i][at:], scores[i][own + 1 :], sums[own + 1 :]
            wins, total = 0.0, sums[own]
            for j in range(len(votes)):
                wins += duels[j] >= 0
                votes[j] += duels[j] < 0
                total += duels[j]
                totals[j] -= duels[j]
            scores[i, own] += wins + total / (3 * (abs(total) + 1))
            at += len(votes)


@any_order_kernel
def fit_sigmoids(
    starts: np.ndarray, margins: np.ndarray, goals: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """out[:, p] = A, B that fit 1 / (1 + exp(A * margin + B)) to `goals` by cross-entropy.

    Newton's method; a step is halved while it lands far up the other side of the valley.
    """
    for p in range(len(starts) - 1):
        span = slice(starts[p], starts[p + 1])
        own, wanted, weight = margins[span], goals[span], weights[span]
        a = b = step_a = step_b = descent = 0.0
        for _ in range(200):
            slope_a = slope_b = aa = ab = bb = 0.0
            for j in range(len(own)):
                share = 1 / (1 + exp((a + step_a) * own[j] + (b + step_b)))
                miss, bend = weight[j] * (wanted[j] - share), weight[j] * share * (1 - share)
                slope_a += miss * own[j]
                slope_b += miss
                aa += bend * own[j] * own[j]
                ab += bend * own[j]
                bb += bend
            if slope_a * step_a + slope_b * step_b > 0.25 * descent:
                step_a, step_b, descent = step_a / 2, step_b / 2, descent / 2
                continue
            a, b = a + step_a, b + step_b
            aa, bb = aa * (1 + 1e-12) + 1e-100, bb * (1 + 1e-12) + 1e-100
            step_a = (ab * slope_b - bb * slope_a) / (aa * bb - ab * ab)
            step_b = (ab * slope_a - aa * slope_b) / (aa * bb - ab * ab)
            descent = -(slope_a * step_a + slope_b * step_b)
            if not 1e-12 < descent < math.inf:
                break
        out[0, p], out[1, p] = a, b


@any_order_kernel
def couple(odds: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Class probabilities from each pair's log odds for its higher class, which are overwritten.

    The second method of Wu, Lin and Weng (JMLR 5, 2004): minimise p'Qp over sum(p) = 1, one
    class at a time. `scratch` is (classes + 1, classes).
    """
    count = out.shape[1]
    product = scratch[count]
    for i in range(len(odds)):
        shares, p = odds[i], out[i]
        for j in range(len(shares)):
            shares[j] = smaller(larger(1 / (1 + exp(shares[j])), LEAST_SHARE), 1 - LEAST_SHARE)
        for own in range(count):
            scratch[own, own] = p[own] = product[own] = 0.0
        at = 0
        for own in range(count):
            for rival in range(own + 1, count):
                share, at = shares[at], at + 1
                scratch[own, own] += (1 - share) * (1 - share)
                scratch[rival, rival] += share * share
                scratch[own, rival] = scratch[rival, own] = -share * (1 - share)
        for own in range(count):
            p[own] = 1 / scratch[own, own]
            for j in range(count):
                product[j] += p[own] * scratch[own][j]
        total = form = 0.0
        for j in range(count):
            total += p[j]
            form += p[j] * product[j]
        # p is kept unnormalised, so that a step changes one entry.
        for _ in range(1000):
            moved = 0.0
            for own in range(count):
                row = scratch[own]
                change = (form / total - product[own]) / row[own]
                form += change * (2 * product[own] + change * row[own])
                p[own] += change
                total += change
                moved += abs(change)
                for j in range(count):
                    product[j] += change * row[j]
            if not moved > 1e-9 * total:
                break
        for j in range(count):
            p[j] = larger(p[j] / total, 1e-300)
