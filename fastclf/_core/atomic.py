"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> None:
    given = Path(path)
    if given.is_dir():
        raise IsADirectoryError(f"{given} is a folder; name a file to write.")
    if given.is_file() and not os.access(given, os.W_OK):
        raise PermissionError(f"Cannot write {given}: it is read-only.")
    if not given.exists() and not (folder := given.resolve().parent).is_dir():
        raise FileNotFoundError(f"Cannot write {given}: there is no folder {folder}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file to write, which takes the place of `path` if the block ends well.

    It keeps an earlier file's permissions. A device or a pipe is written directly.
    """
    check_writable(given := Path(path))
    if given.exists() and not given.is_file():
        yield given
        return
    target = given.resolve()
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    partial = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    partial.touch(0o666 if mode is None else 0o600, exist_ok=False)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            partial.chmod(mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
