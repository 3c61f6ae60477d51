import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
# For pytest-xdist's workers and other children: idle BLAS and OpenMP threads spin on their cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# No deadline: the first example compiles its kernels.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _missing(reason):
    (pytest.fail if os.environ.get("FASTCLF_REQUIRE_DATA") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_file():
    """data_file(name) is the path of a real data set in the folder FASTCLF_DATA."""

    def find(name):
        if not (folder := os.environ.get("FASTCLF_DATA")):
            _missing(f"FASTCLF_DATA does not name a folder with {name}")
        if not (path := Path(folder, name)).exists():
            _missing(f"{path} does not exist")
        return path

    return find


@pytest.fixture(scope="session")
def cifar(data_file):
    """X, y, Q, truth: the first 10,000 and 1,000 images of CIFAR-10 as uint8 rows."""
    with np.load(data_file("cifar10_subset.npz")) as arrays:
        X, y, Q, truth = (arrays[key] for key in ("x_train", "y_train", "x_test", "y_test"))
    return X.reshape(len(X), -1), y.ravel(), Q.reshape(len(Q), -1), truth.ravel()


@pytest.fixture(scope="session")
def fashion_folder():
    folder = Path(os.environ.get("FASTCLF_FASHION", "/usr/share/datasets/fashion-mnist"))
    if not folder.is_dir():
        _missing(f"Fashion-MNIST is not in {folder}; set FASTCLF_FASHION")
    return folder
