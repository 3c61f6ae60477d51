"""Readers for CIFAR-10 and for the IDX files of MNIST and its relatives."""

from fastclf.datasets._cifar import CIFAR10_CLASSES, load_cifar10, load_cifar10_batch
from fastclf.datasets._files import Dataset
from fastclf.datasets._idx import load_idx, load_mnist

__all__ = [
    "CIFAR10_CLASSES",
    "Dataset",
    "load_cifar10",
    "load_cifar10_batch",
    "load_idx",
    "load_mnist",
]
