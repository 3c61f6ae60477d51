"""Choosing the reader for a file."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastclf._engines.tables.table import library_of
from fastclf.io._arrays import ArraySource, CifarSource, Hdf5Source, IdxSource, NpySource, NpzSource
from fastclf.io._images import ImageSource
from fastclf.io._libsvm import LibsvmSource
from fastclf.io._source import DataError, Hints, Reading, Source
from fastclf.io._streams import UNPACKERS, Stored
from fastclf.io._tables import ArffSource, FrameSource, ParquetSource
from fastclf.io._text import ExcelSource, TextSource

# Each format's reader, and the file names that mean it.
_FORMATS: dict[str, tuple[type[Source], str]] = {
    "csv": (TextSource, r"\.csv$"),
    "tsv": (TextSource, r"\.(tsv|tab)$"),
    "parquet": (ParquetSource, r"\.(parquet|parq|pq)$"),
    "xlsx": (ExcelSource, r"\.xls[xm]$"),
    "arff": (ArffSource, r"\.arff$"),
    "libsvm": (LibsvmSource, r"\.(libsvm|svm|svmlight)$"),
    "npy": (NpySource, r"\.npy$"),
    "npz": (NpzSource, r"\.npz$"),
    "hdf5": (Hdf5Source, r"\.(h5|hdf5?)$"),
    "cifar": (CifarSource, r"^(data_batch_\d|test_batch)(\.bin)?$"),
    "idx": (IdxSource, r"idx\d[-_.]ubyte$|\.idx$"),
    "images": (ImageSource, r"/"),
}
OTHER_FORMATS = ".xls", ".ods", ".json", ".jsonl", ".pkl", ".feather"
_ALIASES = {"svmlight": "libsvm", "h5": "hdf5", "excel": "xlsx"}


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def unpacked(name: str) -> tuple[str, str | None]:
    """In lower case and without its packing, and that packing."""
    stem, _, ending = name.lower().rpartition(".")
    return (stem, ending) if ending in UNPACKERS and stem else (name.lower(), None)


def format_named(name: str) -> str | None:
    """The format that an `unpacked` name means."""
    return next((key for key, (_, ending) in _FORMATS.items() if re.search(ending, name)), None)


def _format_of(path: Path | None, asked: str | None, hints: Hints | None) -> tuple[str, str | None]:
    """The format and the packing."""
    name, packing = unpacked(path.name if path else "")
    if asked is not None:
        asked, asked_packing = unpacked(asked)
        if _ALIASES.get(asked, asked) not in _FORMATS:
            raise DataError(f"There is no format {asked!r}. There are {', '.join(_FORMATS)}.")
        return _ALIASES.get(asked, asked), asked_packing or packing
    if path and path.is_dir():
        return "images", None
    if name.endswith(OTHER_FORMATS):
        raise DataError(f"{path}: this format is not read. Save it as CSV, xlsx or Parquet.")
    trained_on = hints.facts.get("format") if hints else None
    unnamed = trained_on if trained_on in ("libsvm", "cifar", "idx") else "csv"
    return format_named(name) or unnamed, packing


def open_source(
    data: Any, reading: Reading, hints: Hints | None = None, twice: bool = False
) -> Source:
    """`data` is a path, "-" for standard input, a data frame, or an array.

    A pipe that will be read `twice` is first copied to a file.
    """
    source: Source
    if not is_path(data):
        if reading.x is not None or is_path(reading.y):
            raise DataError("x and y name the arrays of a file. Name a column with label.")
        if reading.y is not None and library_of(data):
            raise DataError("A data frame holds its own labels. Name their column with label.")
        source = (FrameSource if library_of(data) else ArraySource)("The data", reading, hints)
    else:
        if reading.y is not None and not is_path(reading.y):
            raise DataError(f"{data}: y must name an array in it, or a file of labels.")
        path = None if data == "-" else Path(data)
        if path:
            path.stat()  # the system's message for a missing file is the best
        name, packing = _format_of(path, reading.format, hints)
        if (name == "images") != bool(path and path.is_dir()):
            raise DataError(f"{data}: only images are read from a folder. Name the files in it.")
        if (reading.x or reading.y) and name not in ("npy", "npz", "hdf5", "idx"):
            raise DataError(f"{data}: --x and --y choose arrays. Name a column with --label.")
        if name == "tsv" and reading.format and reading.sep is None:
            reading = replace(reading, sep="\t")
        source = _FORMATS[name][0](str(path or "Standard input"), reading, hints)
        source.facts["format"], data = name, Stored(path, packing)
    try:
        with source.blaming():
            if (
                twice
                and isinstance(data, Stored)
                and data.is_pipe
                and not isinstance(source, ImageSource)
            ):
                data = Stored(data.on_disk(source.resources))
            source.open(data)
    except BaseException:
        source.resources.close()
        raise
    return source
