"""k-means: seeding, Lloyd's steps, and each row's nearest centre."""

from fastclf._engines.pairwise.centres.cloud import Cloud, cloud_of, dense_rows
from fastclf._engines.pairwise.centres.sparse import sparse_distances
from fastclf._engines.pairwise.centres.steps import Clustering, lloyd

__all__ = ["Cloud", "Clustering", "cloud_of", "dense_rows", "lloyd", "sparse_distances"]
