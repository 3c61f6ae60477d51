"""Reading tables, arrays and images from files, as people save them."""

from fastclf.io._reader import Data, read, read_batches
from fastclf.io._source import DataError

__all__ = ["Data", "DataError", "read", "read_batches"]
