"""The two formats of a CIFAR-10 batch."""

from typing import IO, NamedTuple

import numpy as np

from fastclf.datasets._files import reading
from fastclf.datasets._pickles import integer_array, read_pickle

IMAGE_BYTES = 3072
MAX_BATCH_BYTES = 1 << 29  # an official batch has 31 MB
_CLASS_COUNT = 10
_PICKLE_STARTS = (b"\x80", b"(", b"}")  # none is a label, which starts a binary batch


class Batch(NamedTuple):
    """`planes` has a row for each image: all its red values, then the green, then the blue."""

    planes: np.ndarray
    labels: np.ndarray


def read_batch(file: IO[bytes], size: int) -> Batch:
    """Parse a batch of `size` bytes. Its first byte tells the format."""
    if size > MAX_BATCH_BYTES:
        raise ValueError(f"it has {size:,} bytes; a batch may have {MAX_BATCH_BYTES:,} at most")
    content = file.read(size)
    if not content:
        raise ValueError("the file is empty")
    if content.startswith(_PICKLE_STARTS):
        planes, labels = _python_batch(content)
    elif content[0] < _CLASS_COUNT:
        planes, labels = _binary_batch(content)
    else:
        raise ValueError(f"not a CIFAR-10 batch, Python or binary: it starts with {content[:16]!r}")
    if len(wrong := np.flatnonzero((labels < 0) | (labels >= _CLASS_COUNT))):
        raise ValueError(f"image {wrong[0]} has the label {labels[wrong[0]]}, not one of 0 to 9")
    return Batch(planes, labels.astype(np.int64))


def _binary_batch(content: bytes) -> Batch:
    if len(content) % (1 + IMAGE_BYTES):
        raise EOFError(f"{len(content):,} bytes are not a whole number of 3,073-byte records")
    records = np.frombuffer(content, np.uint8).reshape(-1, 1 + IMAGE_BYTES)
    return Batch(records[:, 1:], records[:, 0])


def _python_batch(content: bytes) -> Batch:
    entries = read_pickle(content)
    if not (isinstance(entries, dict) and "data" in entries and "labels" in entries):
        raise ValueError("not a CIFAR-10 batch: the pickle is no dict with 'data' and 'labels'")
    with reading("'data'"):
        planes = integer_array(entries["data"])
    with reading("'labels'"):
        labels = integer_array(entries["labels"])
    if planes.dtype != np.uint8 or planes.shape[1:] != (IMAGE_BYTES,) or not len(planes):
        raise ValueError(
            f"'data' must be uint8 rows of 3,072 values, not {planes.dtype} of shape {planes.shape}"
        )
    if labels.shape not in ((len(planes),), (len(planes), 1)):
        raise ValueError(f"it has {len(planes):,} images but labels of shape {labels.shape}")
    return Batch(planes, labels.ravel())
