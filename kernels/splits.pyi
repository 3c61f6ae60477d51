from typing import Any

import numpy as np

class Source:
    def __init__(
        self,
        values: np.ndarray,
        shape: tuple[int, int],
        starts: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> None: ...

def prepare_dense(
    source: Source,
    features: np.ndarray,
    least_density: float,
    codes: np.ndarray,
    entries: np.ndarray,
    counts: np.ndarray,
    stop: np.ndarray,
) -> bool: ...
def prepare_sparse(
    source: Source, first: int, last: int, entries: np.ndarray, counts: np.ndarray, stop: np.ndarray
) -> None: ...
def interleave(
    codes: np.ndarray, columns: np.ndarray, blocks: np.ndarray, bins: np.ndarray
) -> None: ...

class Bud:
    n_rows: int
    depth: int
    cost: float

class Grower:
    def __init__(
        self, columns: Any, limits: Any, n_labels: int, per_row: int, workers: Any
    ) -> None: ...
    def plant(self, labels: np.ndarray, weights: np.ndarray, seed: int) -> list[Bud]: ...
    def search(self, bud: Bud) -> float | None: ...
    def split(self, bud: Bud) -> list[Bud]: ...
    def finish(self, bud: Bud) -> None: ...
    def harvest(
        self, votes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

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
