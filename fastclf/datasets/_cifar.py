"""CIFAR-10, from a folder, an archive or the download cache."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from fastclf._core.workers import Workers
from fastclf.datasets._batches import IMAGE_BYTES, Batch, read_batch
from fastclf.datasets._download import cached_archive
from fastclf.datasets._files import (
    CHUNK_BYTES,
    Dataset,
    PathLike,
    duplicate_error,
    find_files,
    reading,
    require_all,
)

CIFAR10_CLASSES = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)

_TRAINING = [f"data_batch_{number}" for number in range(1, 6)]
_TEST = ["test_batch"]
_BATCH_NAME = re.compile(rf"({'|'.join(_TRAINING + _TEST)})(\.bin|\.pkl|\.pickle)?")
_ARCHIVE_NAME = re.compile(r"cifar-10-(binary|python)\.(tar\.gz|tgz|tar)")
_FALSE_HEADER = (MemoryError, OverflowError, RecursionError)  # tarfile believes any length or chain


def load_cifar10(
    path: PathLike | None = None,
    *,
    flatten: bool = True,
    cache_dir: PathLike | None = None,
    n_jobs: int | None = None,
    verbose: int = False,
) -> Dataset:
    """Load CIFAR-10 from its Python or binary batches. No pickled code is run.

    Parameters
    ----------
    path : path or None
        A tar archive of the batches, their folder, or the folder above it. With None, the official
        archive (170 MB) is downloaded once and kept in `cache_dir`.
    flatten : bool
        Return rows of 3,072 values, ready for `fit`, instead of images of shape (32, 32, 3). The
        values are in height, width, channel order either way.
    cache_dir : path or None
        Where the download is kept. The default is the environment variable FASTCLF_CACHE_DIR, or
        else "fastclf" in the user's cache folder.
    n_jobs : int or None
        The most threads to use; None is all cores.
    verbose : bool
        Show progress bars.

    Returns
    -------
    Dataset
        `X_train, y_train, X_test, y_test`: uint8 images, and labels that index CIFAR10_CLASSES.
    """
    source = cached_archive(cache_dir, verbose) if path is None else Path(path).expanduser()
    workers, batches = Workers(n_jobs, verbose), {}
    with workers.progress(len(_TRAINING + _TEST), "CIFAR-10", "batch"):
        for name, batch in _folder_batches(source) if source.is_dir() else _tar_batches(source):
            batches[name] = batch
            workers.advance()
    require_all(_TRAINING + _TEST, batches, source)
    training = _join([batches.pop(name) for name in _TRAINING], flatten, workers)
    return Dataset(*training, *_join([batches.pop(name) for name in _TEST], flatten, workers))


def load_cifar10_batch(path: PathLike, *, flatten: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """`X, y` from one Python or binary batch file of any name, laid out as by `load_cifar10`."""
    return _join([_file_batch(Path(path).expanduser())], flatten, Workers())


def _file_batch(path: Path) -> Batch:
    with path.open("rb") as file, reading(path):
        return read_batch(file, path.stat().st_size)


def _folder_batches(folder: Path) -> Iterator[tuple[str, Batch]]:
    paths: dict[str, Path] = {}
    for path, match in find_files(folder, _BATCH_NAME):
        if paths.setdefault(match[1], path) != path:
            raise duplicate_error(match[1], paths[match[1]], path)
    if not paths and len(archives := find_files(folder, _ARCHIVE_NAME)) == 1:
        yield from _tar_batches(archives[0][0])
        return
    require_all(_TRAINING + _TEST, paths, folder)
    for name, path in paths.items():
        yield name, _file_batch(path)


def _tar_batches(path: Path) -> Iterator[tuple[str, Batch]]:
    """The batches in the archive's own order, so that it is decompressed once."""
    members: dict[str, str] = {}
    with reading(path), _open_tar(path) as archive:
        while member := _next_member(archive):
            match = _BATCH_NAME.fullmatch(PurePosixPath(member.name).name)
            if not (match and member.isfile() and (file := archive.extractfile(member))):
                continue
            if match[1] in members:
                raise duplicate_error(match[1], members[match[1]], member.name)
            members[match[1]] = member.name
            with reading(member.name):
                batch = read_batch(file, member.size)
            yield match[1], batch
        while archive.fileobj.read(CHUNK_BYTES):  # gzip checks its CRC only at the very end
            pass


def _open_tar(path: Path) -> tarfile.TarFile:
    try:
        return tarfile.open(path)
    except (tarfile.ReadError, *_FALSE_HEADER) as error:
        raise ValueError(
            "not a folder or an intact tar archive. For one batch file, use load_cifar10_batch"
        ) from error


def _next_member(archive: tarfile.TarFile) -> tarfile.TarInfo | None:
    try:
        return archive.next()
    except _FALSE_HEADER as error:
        raise tarfile.ReadError("a header is impossibly long") from error


def _join(batches: list[Batch], flatten: bool, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """All images and labels. Empties `batches` on the way, to free each file's bytes early."""
    labels = np.concatenate([batch.labels for batch in batches])
    images = np.empty((len(labels), 32, 32, 3), np.uint8)
    start = 0
    while batches:
        planes = batches.pop(0).planes
        _interleave(planes.reshape(-1, 3, 32, 32), images[start : start + len(planes)], workers)
        start += len(planes)
    return images.reshape(-1, IMAGE_BYTES) if flatten else images, labels


def _interleave(planes: np.ndarray, images: np.ndarray, workers: Workers) -> None:
    def copy(rows: slice) -> None:
        # A channel at a time: in one transposed copy, NumPy's inner loop would be 3 bytes long.
        for channel in range(3):
            images[rows, :, :, channel] = planes[rows, channel]

    workers.map_rows(copy, len(planes), IMAGE_BYTES, passes=2)
