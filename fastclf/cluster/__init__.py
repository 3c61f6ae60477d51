"""Clustering."""

from fastclf.cluster._kmeans import KMeans

__all__ = ["KMeans"]
