"""A value that many Dask tasks use."""

import uuid
from typing import Any

from fastclf._core.extras import extra


def shared(value: Any) -> Any:
    """One node of the graph. A worker fetches it once, and the scheduler keeps it if all die."""
    name = f"{type(value).__name__}-{uuid.uuid4().hex}"
    return extra("dask", "dask").delayed(value, name=name, traverse=False)
