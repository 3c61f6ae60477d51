"""IDX files, and the sets of four in which MNIST and its relatives come."""

import gzip
import io
import math
import re
import struct
from pathlib import Path

import numpy as np

from fastclf.datasets._files import (
    CHUNK_BYTES,
    Dataset,
    PathLike,
    duplicate_error,
    find_files,
    reading,
    require_all,
)

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_START = b"\x1f\x8b"
_BEST_GZIP_RATIO = 1032

_PARTS = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
]
_PART_NAME = re.compile(
    r"(?P<prefix>\w[\w-]*[-_])?(?P<split>train|t10k|test)[-_.](?P<kind>images|labels)"
    r"[-_.]idx\d[-_.]ubyte(?P<gzip>\.gz)?",
    re.IGNORECASE,
)


def load_idx(path: PathLike) -> np.ndarray:
    """The array in an IDX file, plain or gzipped, with its own shape and type."""
    path = Path(path).expanduser()
    with path.open("rb") as file, reading(path):
        size = path.stat().st_size
        zipped = file.peek(2).startswith(_GZIP_START)
        stream = gzip.GzipFile(fileobj=file) if zipped else file
        dtype, shape = _read_header(stream)
        count = math.prod(shape) * dtype.itemsize
        promise = f"the {dtype.name} array of shape {shape} that its header promises"
        if count > (size * _BEST_GZIP_RATIO if zipped else size - file.tell()):
            raise EOFError(f"it is too small for {promise}")
        data = _inflate(stream, count) if zipped else np.fromfile(file, np.uint8, count)
        if len(data) < count:
            raise EOFError(f"it ends inside {promise}")
        if stream.read(1):
            raise ValueError(f"it goes on after {promise}")
        array = data.view(dtype).reshape(shape)
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))


def _read_header(stream: io.BufferedIOBase) -> tuple[np.dtype, tuple[int, ...]]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES:
        raise ValueError(f"not an IDX file: it starts with {magic!r}")
    lengths = stream.read(4 * magic[3])
    if len(lengths) < 4 * magic[3]:
        raise EOFError("it ends inside its header")
    return np.dtype(_DTYPES[magic[2]]), struct.unpack(f">{magic[3]}I", lengths)


def _inflate(stream: io.BufferedIOBase, count: int) -> np.ndarray:
    """Up to `count` bytes. Memory grows as they arrive, since gzip cannot say how many will."""
    data = bytearray()
    while chunk := stream.read(min(CHUNK_BYTES, count - len(data))):
        data += chunk
    return np.frombuffer(data, np.uint8)


def load_mnist(folder: PathLike, *, flatten: bool = True) -> Dataset:
    """Load MNIST, Fashion-MNIST or another set that comes as the same four IDX files.

    Parameters
    ----------
    folder : path
        The folder of `train-images-idx3-ubyte` and its three companions, or the folder above it.
        The files may be gzipped.
    flatten : bool
        Return a row for each image (784 values for MNIST), ready for `fit`, instead of an array of
        shape (height, width).

    Returns
    -------
    Dataset
        `X_train, y_train, X_test, y_test`: images of the files' type, and int64 labels.
    """
    paths = _find_parts(Path(folder).expanduser())
    X_train, y_train = _labelled_images(*paths[:2])
    X_test, y_test = _labelled_images(*paths[2:])
    if X_train.shape[1:] != X_test.shape[1:]:
        raise ValueError(
            f"{paths[0]} has images of shape {X_train.shape[1:]}, "
            f"but those of {paths[2]} are {X_test.shape[1:]}."
        )
    if flatten:
        width = math.prod(X_train.shape[1:])
        X_train, X_test = X_train.reshape(len(X_train), width), X_test.reshape(len(X_test), width)
    return Dataset(X_train, y_train, X_test, y_test)


def _find_parts(folder: Path) -> list[Path]:
    """The four files. Of two spellings of one file, the unpacked one is taken."""
    paths: dict[str, Path] = {}
    origins: dict[str, tuple[Path, str | None]] = {}
    files = sorted(find_files(folder, _PART_NAME), key=lambda file: bool(file[1]["gzip"]))
    for path, match in files:
        part = _PARTS[2 * (match["split"].lower() != "train") + (match["kind"].lower() == "labels")]
        origin = path.parent, match["prefix"]
        paths.setdefault(part, path)
        if origins.setdefault(part, origin) != origin:
            raise duplicate_error(part, paths[part], path)
    require_all(_PARTS, paths, folder)
    return [paths[part] for part in _PARTS]


def _labelled_images(images_path: Path, labels_path: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = load_idx(images_path), load_idx(labels_path)
    if labels.ndim != 1 or labels.dtype.kind == "f":
        raise ValueError(
            f"{labels_path} must hold one integer for each image, "
            f"not {labels.dtype} of shape {labels.shape}."
        )
    if images.ndim < 2 or len(images) != len(labels):
        raise ValueError(
            f"{labels_path} has {len(labels):,} labels, "
            f"but {images_path} holds an array of shape {images.shape}."
        )
    return images, labels.astype(np.int64)
