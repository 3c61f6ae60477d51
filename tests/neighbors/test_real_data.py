"""Published results."""

import numpy as np
import pytest

from fastclf import KNeighborsClassifier
from fastclf.datasets import load_mnist

pytestmark = pytest.mark.vectors


@pytest.mark.parametrize("form", [np.asarray, np.float32, lambda rows: rows / 255.0])
def test_cifar(cifar, form):
    X, y, Q, truth = cifar
    model, Q = KNeighborsClassifier().fit(form(X), y), form(Q)
    right = [(model.set_params(n_neighbors=k).predict(Q) == truth).sum() for k in range(1, 11)]
    assert right == [283, 252, 280, 286, 296, 287, 285, 276, 283, 288]


def test_cats(data_file):
    h5py = pytest.importorskip("h5py")
    parts = []
    for part in ("train", "test"):
        with h5py.File(data_file(f"{part}_catvnoncat.h5")) as file:
            images, labels = file[f"{part}_set_x"][:], file[f"{part}_set_y"][:]
        parts += [images.reshape(len(images), -1), labels]
    X, y, Q, truth = parts
    assert (KNeighborsClassifier(1).fit(X, y).predict(Q) == truth).sum() == 37


def test_fashion_mnist(fashion_folder):
    X, y, Q, truth = load_mnist(fashion_folder)
    assert (KNeighborsClassifier().fit(X, y).predict(Q) == truth).sum() == 8554
