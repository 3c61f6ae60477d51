from typing import Any

import numpy as np

class Batch:
    def __init__(self, problems: Any, solution: Any) -> None: ...
    def measure(self, p: int) -> None: ...
    def slopes(self, p: int, rising: np.ndarray, falling: np.ndarray) -> None: ...
    def make_feasible(self) -> None: ...
    def advance(
        self,
        matrix: np.ndarray,
        cache: np.ndarray,
        first: int,
        last: int,
        goal: tuple[float, int, bool],
    ) -> int: ...
