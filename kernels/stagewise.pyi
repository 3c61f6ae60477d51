import numpy as np

def weigh_outcomes(
    votes: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, float]: ...
def reweigh(
    votes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    wrong: float,
    right: float,
    least: float,
) -> None: ...
def add_votes(
    votes: np.ndarray, weight: float, scores: np.ndarray, leaders: np.ndarray, leads: np.ndarray
) -> None: ...
