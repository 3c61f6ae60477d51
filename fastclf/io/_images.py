"""A folder of images, with a subfolder for each class if they have labels."""

import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf._core.extras import extra
from fastclf._core.workers import spans
from fastclf.io._arrays import matrix_batch
from fastclf.io._source import PIECE_BYTES, Batch, Piece, Source, Wanted
from fastclf.io._streams import Stored

IMAGE_ENDINGS = ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"
_FORMATS = "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"
_FILE = -1


def _image_files(root: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for folder, inner, names in os.walk(root, onerror=fail, followlinks=True):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if name.lower().endswith(IMAGE_ENDINGS) and not name.startswith("."):
                yield Path(folder, name).relative_to(root).as_posix()


class ImageSource(Source):
    """Pixels are RGB, or grey if all training images are. The column "file" has the paths."""

    def open(self, data: Stored) -> None:
        assert data.path
        self._root, self._files = data.path, [*_image_files(data.path)]
        if not self._files:
            raise self.error("it is a folder without images.")
        shape = self.hints and self.hints.facts.get("shape")
        if not shape:
            size = self._loaded(self._files[0], None).shape[:2]
            is_grey = (
                math.prod(size) == self.hints.features
                if self.hints
                else all(map(self._is_grey, self._files))
            )
            shape = [*size, *[3] * (not is_grey)]
        self.facts["shape"] = self._shape = shape
        self.has_own_label = any("/" in file for file in self._files)
        self.width, self.size = math.prod(shape) + self.has_own_label, len(self._files)

    def _opened(self, file: str) -> Any:
        try:
            return extra("PIL.Image", "images").open(self._root / file, formats=_FORMATS)
        except OSError as error:
            raise self.error(f"it is not an image that can be read ({error}).", file) from error

    def _is_grey(self, file: str) -> bool:
        with self._opened(file) as image:
            return image.mode in ("1", "L", "LA")

    def _loaded(self, file: str, shape: list[int] | None) -> np.ndarray:
        with self._opened(file) as image:
            if image.mode.startswith(("I", "F")):
                raise self.error(
                    "it has more than 8 bits a pixel. Save such images in a .npy file.", file
                )
            try:
                upright = extra("PIL.ImageOps", "images").exif_transpose(image)
                pixels = np.asarray(upright.convert("RGB" if shape and shape[2:] == [3] else "L"))
            except OSError as error:
                raise self.error(f"it is damaged ({error}).", file) from error
        if shape and [*pixels.shape[:2]] != shape[:2]:
            sizes = f"{pixels.shape[1]} x {pixels.shape[0]} pixels, not {shape[1]} x {shape[0]}"
            raise self.error(f"it has {sizes}. Bring all images to one size.", file)
        return pixels

    def position(self, column: str | int) -> int:
        return _FILE if column == "file" else super().position(column)

    def column_name(self, position: int) -> str:
        return "file" if position == _FILE else super().column_name(position)

    def title(self, position: int) -> str:
        return "the subfolder" if self.has_own_label and position == self.width - 1 else "a pixel"

    def _batch(self, files: list[str], wanted: Wanted) -> Batch:
        rows = np.array([self._loaded(file, self._shape).ravel() for file in files])
        own = {_FILE: pa.array(files)}
        if self.has_own_label:
            own[self.width - 1] = pa.array([f.partition("/")[0] * ("/" in f) for f in files])
        return matrix_batch(rows, own, wanted, files.__getitem__, len(files))

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        for span in spans(
            len(self._files), max(1, min(wanted.rows, 1024, PIECE_BYTES // self.width))
        ):
            yield partial(self._batch, self._files[span], wanted)
