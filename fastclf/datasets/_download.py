"""Fetching the official CIFAR-10 archive into the cache."""

import os
from pathlib import Path

from fastclf.datasets._files import PathLike

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_SILENT_SECONDS = 60


def cached_archive(cache_dir: PathLike | None, verbose: int) -> Path:
    """The archive's path, after downloading it unless the cached copy has the right checksum.

    Pooch downloads to a temporary file and renames it only once the checksum matches.
    """
    import pooch

    chosen = cache_dir or os.environ.get("FASTCLF_CACHE_DIR") or pooch.os_cache("fastclf")
    folder, name = Path(chosen).expanduser(), URL.rpartition("/")[2]
    downloader = pooch.HTTPDownloader(
        progressbar=bool(verbose), chunk_size=1 << 16, timeout=_SILENT_SECONDS
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", name, folder, downloader=downloader))
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {URL} into {folder}: {error}\n"
            "Try again, set another cache_dir, or fetch the archive yourself and pass its path."
        ) from error
