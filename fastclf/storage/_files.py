"""The model file: an uncompressed zip of a JSON header and .npy arrays."""

import json
import math
import os
import zipfile
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

import fastclf
from fastclf._core.atomic import replacing
from fastclf.storage._values import ARRAY_KINDS, MOST_FREE_ITEMS, Encoder, decode

FORMAT_VERSION = 1
_HEADER = "model.json"


class ModelFileError(ValueError):
    """A file is not a whole, consistent model that this release can read."""


class _NewerFormatError(ModelFileError): ...


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, or a pipeline of listed classes, to exactly this path.

    An earlier file stays whole until the new one is complete. A model that holds a callable or an
    object of an unlisted class raises TypeError, which names it.
    """
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise TypeError(f"save(model, path) takes an estimator first, not {type(model).__name__}.")
    encoder = Encoder()
    header = {
        "format": "fastclf",
        "version": FORMAT_VERSION,
        "written_by": fastclf.__version__,
        "model": encoder.encode(model, type(model).__name__),
        "arrays": len(encoder.arrays),
    }
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, separators=(",", ":")))
        for position, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{position}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Raises ModelFileError unless it is whole and consistent."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, os.fstat(file.fileno()).st_size)
        except _NewerFormatError as error:
            raise ModelFileError(f"{path} {error}") from None
        except MemoryError, ImportError:
            raise
        except Exception as error:  # whatever a value of the wrong kind has led to
            cause = error if isinstance(error, ValueError | zipfile.BadZipFile) else repr(error)
            message = f"{path} is damaged, or is not a fastclf model file: {cause}"
            raise ModelFileError(message) from error


def _read(archive: zipfile.ZipFile, file_size: int) -> Any:
    members = archive.infolist()
    packed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
    if packed or sum(member.file_size for member in members) > file_size:
        raise ValueError("its members are compressed, or larger than the file")
    header = json.loads(archive.read(_HEADER))
    if header["format"] != "fastclf":
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > FORMAT_VERSION:
        raise _NewerFormatError(
            f"has format version {header['version']}, written by fastclf {header['written_by']}. "
            f"This fastclf reads up to version {FORMAT_VERSION}: upgrade it."
        )
    arrays = [_read_array(archive, f"{position}.npy") for position in range(header["arrays"])]
    longest = max(MOST_FREE_ITEMS, file_size)
    if any(math.prod(takewhile(bool, array.shape)) > longest for array in arrays):
        raise ValueError("an array has a vast number of empty rows")
    if not hasattr(model := decode(header["model"], arrays, longest), "get_params"):
        raise ValueError("it holds no estimator")
    return model


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        # NumPy allocates whatever the header asks for. Reading to the end checks the CRC.
        size = archive.getinfo(name).file_size - member.tell()
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{name} has dtype {dtype}")
        if math.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"{name} has {size} bytes, which is not {shape} of {dtype}")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
