"""Predicting and fitting on Dask arrays and frames. It needs the dask extra."""

from fastclf._core.extras import extra

extra("dask.array", "dask")

from fastclf.distributed._blocks import fit, predict, predict_proba  # noqa: E402
from fastclf.distributed._neighbors import ShardedNeighbors  # noqa: E402

__all__ = ["ShardedNeighbors", "fit", "predict", "predict_proba"]
