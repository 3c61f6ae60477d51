import numpy as np

def cut_weakest_links(
    children: np.ndarray, costs: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
