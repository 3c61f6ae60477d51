"""What the readers share: their result, finding a set of files, and naming a bad one."""

import lzma
import os
import re
import tarfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

PathLike = str | os.PathLike[str]

CHUNK_BYTES = 1 << 18
_DAMAGE = (EOFError, OSError, lzma.LZMAError, tarfile.TarError, zlib.error, zstd.ZstdError)


class Dataset(NamedTuple):
    """Images and their int64 labels, split as the data set's authors split them."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn any complaint about a file's content into a ValueError that names the file."""
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:  # the system's, not gzip's or bz2's
            raise
        raise ValueError(f"{name}: the file is truncated or damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def find_files(folder: Path, pattern: re.Pattern[str]) -> list[tuple[Path, re.Match[str]]]:
    """The folder's files whose names match or, if it has none, those of its subfolders."""

    def matching(paths: Iterable[Path]) -> list[tuple[Path, re.Match[str]]]:
        matches = ((path, pattern.fullmatch(path.name)) for path in sorted(paths))
        return [(path, match) for path, match in matches if match and path.is_file()]

    return matching(folder.iterdir()) or matching(folder.glob("*/*"))


def require_all(needed: Iterable[str], found: Collection[str], place: Path) -> None:
    if missing := [name for name in needed if name not in found]:
        raise FileNotFoundError(f"{place} lacks {', '.join(missing)}.")


def duplicate_error(name: str, first: object, second: object) -> ValueError:
    return ValueError(
        f"{name} is there twice, as {first} and {second}. "
        "Pass a folder or archive that holds one copy."
    )
