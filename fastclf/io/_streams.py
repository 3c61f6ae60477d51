"""Files and pipes as bytes: unpacked, turned into UTF-8, and cut into blocks of whole records."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import chardet
import numpy as np
import pyarrow as pa

from fastclf.io._source import Source
from fastclf.kernels.delimited import NO_QUOTE, records_end

MOST_RECORD_BYTES = 1 << 26
_HEAD_BYTES, _HEAD_LINES = 1 << 20, 50


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(f"the archive has {len(names)} files; unpack the one to read")
    return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    "zip": _only_member,
}


class Stored(NamedTuple):
    """A path, or None for standard input, and the key of its unpacker if it has one."""

    path: Path | None
    packing: str | None = None

    @property
    def is_pipe(self) -> bool:
        return self.path is None or (self.path.exists() and not self.path.is_file())

    def open(self, resources: ExitStack) -> IO[bytes]:
        file = (
            sys.stdin.buffer if self.path is None else resources.enter_context(self.path.open("rb"))
        )
        return resources.enter_context(UNPACKERS[self.packing](file)) if self.packing else file

    def on_disk(self, resources: ExitStack) -> Path:
        """A plain file with the content, for a reader that must seek or read twice."""
        if self.path and not self.packing and not self.is_pipe:
            return self.path
        with (copy := scratch_file(resources)).open("wb") as target:
            shutil.copyfileobj(self.open(resources), target)
        return copy


def scratch_file(resources: ExitStack) -> Path:
    return Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="fastclf-")), "data")


class _Utf8(io.RawIOBase):
    def __init__(self, file: IO[bytes], encoding: str | None) -> None:
        self._file, head = file, file.read(_HEAD_BYTES)
        encoding = (
            encoding
            or chardet.detect(
                head, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=_HEAD_BYTES
            )["encoding"]
        )
        if encoding is None:
            raise ValueError("it is not text. Name its format with --format.")
        name, self._decoder = codecs.lookup(encoding).name, None
        "".encode(name)  # refuses codecs that are not for text
        if name not in ("ascii", "utf-8", "utf-8-sig") or (b"\r" in head and b"\n" not in head):
            decoder = codecs.getincrementaldecoder("utf-8" if name == "ascii" else name)()
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
            head = self._decoder.decode(head, len(head) < _HEAD_BYTES).encode()
        self.pending = memoryview(head.removeprefix(codecs.BOM_UTF8))

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        if not self.pending and not self._decoder:
            return int(self._file.readinto(room))  # type: ignore[attr-defined]
        while not self.pending and self._decoder:
            chunk = self._file.read(_HEAD_BYTES)
            self.pending = memoryview(self._decoder.decode(chunk, not chunk).encode())
            if not chunk:
                break
        size = min(len(room), len(self.pending))
        room[:size], self.pending = self.pending[:size], self.pending[size:]
        return size


def open_text(source: Source, stored: Stored) -> tuple[io.BufferedReader, bytes, bool]:
    """The text as UTF-8 from its start, a copy of its first lines, and whether those are all."""
    raw, head, lines = _Utf8(stored.open(source.resources), source.reading.encoding), bytearray(), 0
    while len(head) < (_HEAD_BYTES if lines > _HEAD_LINES else MOST_RECORD_BYTES):
        if not (chunk := raw.read(_HEAD_BYTES)):
            break
        head, lines = head + chunk, lines + chunk.count(b"\n")
    raw.pending = memoryview(bytes(head) + raw.pending)
    return io.BufferedReader(raw), bytes(head), not chunk


class Block(NamedTuple):
    """Whole records, of which the last ends in a newline."""

    text: np.ndarray
    first_line: int
    lines: int


def blocks(
    source: Source, text: Any, size: int, line: int = 1, marks: tuple[int, int] = (0, NO_QUOTE)
) -> Iterator[Block]:
    """Of about `size` bytes. `marks` are the separator and the quote."""
    rest, is_over = np.empty(0, np.uint8), False
    while not is_over:
        room = np.empty(len(rest) + max(size, len(rest)) + 1, np.uint8)
        room[: len(rest)] = rest
        filled = len(rest) + text.readinto(room[len(rest) : -1].data)
        is_over, room[filled] = filled < len(room) - 1, ord("\n")
        room = room[: filled + is_over]
        end, lines, is_malformed = records_end(room, *marks)
        if end:
            yield Block(room[:end], line, lines)
        rest, line = room[end:], line + lines
        if is_malformed or (is_over and len(rest)) or len(rest) > MOST_RECORD_BYTES:
            problem = f"a row is longer than the limit of {MOST_RECORD_BYTES >> 20} MB."
            if ord("\n") in rest:
                problem = (
                    "a quoted cell is not closed. If quotes are only text here, pass --quote none."
                )
            raise source.error(problem, f"line {line}")
