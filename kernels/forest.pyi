import numpy as np

_Rows = np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]

class Forest:
    n_trees: int
    n_classes: int
    depth: int
    def __init__(
        self,
        links: np.ndarray,
        thresholds: np.ndarray,
        values: np.ndarray,
        starts: list[int],
        width: int,
    ) -> None: ...
    def apply(self, rows: _Rows, out: np.ndarray, votes: bool) -> bool: ...
    def tally(self, rows: _Rows, weights: np.ndarray, out: np.ndarray) -> bool: ...

def cut_weakest_links(
    children: np.ndarray, costs: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
