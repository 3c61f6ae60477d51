"""Formats that hold arrays: npy, npz, HDF5, IDX and CIFAR. Images are flattened."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.lib import format as npy

from fastclf._core.extras import extra
from fastclf._core.rows import MAX_DENSE_WIDTH, as_rows
from fastclf._core.workers import spans
from fastclf.datasets import load_cifar10_batch, load_idx
from fastclf.io._source import (
    PIECE_BYTES,
    Batch,
    DataError,
    Piece,
    Source,
    Wanted,
    as_index,
    listed,
    row_places,
)
from fastclf.io._streams import Stored

_LEAST_ROWS, _MOST_BYTES = 2048, 1 << 25  # neighbours and SVMs are faster on many rows at once
_BEST_ZIP_RATIO = 1032
_PICKLED = "it holds pickled objects, which are never loaded. Save labels with .astype(str)."


def matrix_batch(
    rows: Any, own: dict[int, Any], wanted: Wanted, place: Callable[[int], str], share: float
) -> Batch:
    """`own` has the columns that are not in the matrix, such as the labels."""

    def column(j: int) -> pa.Array:
        if j in own:
            return own[j]
        return pa.array((rows[:, [j]].toarray() if sp.issparse(rows) else rows[:, [j]]).ravel())

    is_all = wanted.numbers == range(rows.shape[1])
    numbers = rows if is_all else rows[:, as_index(wanted.numbers)]
    return Batch(numbers, {j: column(j) for j in wanted.cells}, place, share)


def _native(values: Any) -> Any:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


class ArraySource(Source):
    """Of anything with a shape and a dtype that gives rows when sliced in order."""

    def open(self, data: Any) -> None:
        x = as_rows(data).source if sp.issparse(data) else np.asarray(data)
        if x.dtype.kind == "O" and x.ndim < 2:
            raise self.error(f"give a path, a data frame or an array, not {type(data).__name__}.")
        self._take(x, None if self.reading.y is None else np.asarray(self.reading.y))

    def _take(self, x: Any, y: Any) -> None:
        if len(x.shape) < 2 or x.dtype.kind not in "biuf":
            raise self.error(f"it must hold rows of numbers, not {x.dtype} of shape {x.shape}.")
        self._x, self._y, self._features = x, y, math.prod(x.shape[1:])
        if not 0 < self._features <= MAX_DENSE_WIDTH and not sp.issparse(x):
            raise self.error(
                f"a row has {self._features:,} values; it may have 1 to {MAX_DENSE_WIDTH:,}."
            )
        if y is not None and y.dtype.kind not in "biufUSTOMm":
            raise self.error(f"its labels must be numbers or text, not {y.dtype}.")
        if y is not None and y.shape == (1, x.shape[0]):
            self._y = y = y[0:1].reshape(-1)
        if y is not None and y.shape not in ((x.shape[0],), (x.shape[0], 1)):
            raise self.error(f"it has {x.shape[0]:,} rows, but labels of shape {y.shape}.")
        self.has_own_label, self.size = y is not None, x.shape[0]
        self.width = self._features + self.has_own_label
        if len(x.shape) > 2:
            self.facts["shape"] = [*map(int, x.shape[1:])]

    def _labels_file(self) -> Any:
        """For the formats of one array, --y names another file."""
        if self.reading.x:
            raise self.error("it holds one array, so --x does not apply.")
        if not self.reading.y:
            return None
        path = Path(self.reading.y)
        return (_Mapped if path.suffix.lower() == ".npy" else load_idx)(path)

    def _batch(self, rows: Any, labels: Any, span: slice, wanted: Wanted) -> Batch:
        own, count = {}, span.stop - span.start
        if labels is not None:
            labels = _native(np.asarray(labels).reshape(-1))
            own[self.width - 1] = pa.array(labels.tolist() if labels.dtype.kind == "S" else labels)
        rows = rows if sp.issparse(rows) else _native(np.asarray(rows).reshape(count, -1))
        return matrix_batch(rows, own, wanted, row_places(span.start), count)

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        x, count = self._x, self._x.shape[0]
        row_bytes = 12 * x.nnz // count + 8 if sp.issparse(x) else self._features * x.dtype.itemsize
        size = max(1, PIECE_BYTES // row_bytes, min(_LEAST_ROWS, _MOST_BYTES // row_bytes))
        with_labels = self.has_own_label and self.width - 1 in wanted.cells
        for span in spans(count, min(size, wanted.rows)):
            yield partial(
                self._batch, x[span], self._y[span] if with_labels else None, span, wanted
            )


class _Mapped:
    """A .npy file. Each slice has a map of its own, so its pages are given back once it is used."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            try:
                self.shape, self._by_column, self.dtype = _header(file, path.stat().st_size)
            except ValueError as error:  # it may be the file of labels, beside the source's own
                raise DataError(f"{path}: cannot be read as npy: {error}") from error
            self._path, self._offset = path, file.tell()
        if self.dtype.hasobject:  # a map would take the bytes for pointers
            raise DataError(f"{path}: {_PICKLED}")

    def __getitem__(self, span: slice) -> np.ndarray:
        if self._by_column:
            whole = np.memmap(self._path, self.dtype, "r", self._offset, self.shape, "F")
            return np.array(whole[span], order="C")
        offset = self._offset + span.start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return np.memmap(
            self._path, self.dtype, "c", offset, (span.stop - span.start, *self.shape[1:])
        )


def _header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first = npy.read_magic(file) == (1, 0)
    shape, by_column, dtype = (
        npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    )(file)
    if min(shape, default=0) < 0 or (
        not dtype.hasobject and math.prod(shape) * dtype.itemsize > size - file.tell()
    ):
        raise ValueError(f"it is too small for the {dtype} array of shape {shape} that it promises")
    return shape, by_column, dtype


class NpySource(ArraySource):
    def open(self, data: Stored) -> None:
        self._take(_Mapped(data.on_disk(self.resources)), self._labels_file())


class IdxSource(ArraySource):
    def open(self, data: Stored) -> None:
        path = data.path if data.packing == "gz" and data.path else data.on_disk(self.resources)
        labels = self._labels_file()
        if labels is None and data.path:
            name = re.sub(r"images([-_.]idx)\d", r"labels\g<1>1", data.path.name)
            if name != data.path.name and (partner := data.path.with_name(name)).is_file():
                labels = load_idx(partner)
        self._take(load_idx(path), labels)


class CifarSource(ArraySource):
    def open(self, data: Stored) -> None:
        self._take(*load_cifar10_batch(data.on_disk(self.resources), flatten=False))


class _Keyed(ArraySource):
    def _choose(self, arrays: dict[str, Any]) -> None:
        """Without --x and --y, the only table of numbers and the only labels of its length."""

        def chosen(option: str, fitting: list[str]) -> Any:
            key = getattr(self.reading, option)
            if key is None and len(fitting) == 1:
                return arrays[fitting[0]]
            if key is None and option == "y" and (not fitting or self.hints):
                return None
            if key is None or key.lstrip("/") not in arrays:
                problem = (
                    f"choose the array with --{option}"
                    if key is None
                    else f"it has no array {key!r}"
                )
                raise self.error(f"{problem}. It holds {listed([*arrays])}.")
            return arrays[key.lstrip("/")]

        shapes: dict[str, Any] = {key: array.shape or () for key, array in arrays.items()}
        tables = [key for key, shape in shapes.items() if len(shape) > 1]
        x = chosen(
            "x",
            [key for key in tables if min(shapes[key][0], math.prod(shapes[key][1:])) > 1]
            or tables,
        )
        wanted = (x.shape[:1], (*x.shape[:1], 1), (1, *x.shape[:1]))
        y = chosen(
            "y", [key for key, shape in shapes.items() if shape in wanted and arrays[key] is not x]
        )
        self._take(x, y)


class _Member:
    """An array in a .npz file, unpacked as it is read."""

    _whole: Any = None

    def __init__(self, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        self._file = archive.open(info)
        size = min(info.file_size, _BEST_ZIP_RATIO * info.compress_size)
        self.shape, self._by_column, self.dtype = _header(self._file, size)
        self._offset = self._file.tell()

    def __getitem__(self, span: slice) -> np.ndarray:
        if self.dtype.hasobject:
            raise ValueError(_PICKLED)
        if self._by_column:
            if self._whole is None:
                self._whole = np.ndarray(self.shape, self.dtype, self._file.read(), order="F")
            return np.array(self._whole[span], order="C")
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._offset + span.start * row_bytes)
        content = bytearray(self._file.read((span.stop - span.start) * row_bytes))
        return np.frombuffer(content, self.dtype).reshape(span.stop - span.start, *self.shape[1:])


class NpzSource(_Keyed):
    def open(self, data: Stored) -> None:
        archive = self.resources.enter_context(zipfile.ZipFile(data.on_disk(self.resources)))
        members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        self._choose({info.filename[:-4]: _Member(archive, info) for info in members})


class Hdf5Source(_Keyed):
    def open(self, data: Stored) -> None:
        h5py, arrays = extra("h5py", "hdf5"), {}
        file = self.resources.enter_context(h5py.File(data.on_disk(self.resources), "r"))

        def note(key: str, item: Any) -> None:
            # The others would read from files that this one names.
            if isinstance(item, h5py.Dataset) and not item.is_virtual and not item.external:
                arrays[key] = item

        file.visititems(note)
        self._choose(arrays)
