"""Clustering."""

from fastclf.cluster._fuzzy import FuzzyCMeans
from fastclf.cluster._kmeans import KMeans

__all__ = ["FuzzyCMeans", "KMeans"]
