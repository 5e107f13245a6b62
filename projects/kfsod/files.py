"""Where the project keeps its own files, and how it writes any."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """``$KFSOD_CACHE``, or ``kfsod`` in the user's cache folder. It is safe to delete."""
    return Path(os.environ.get("KFSOD_CACHE") or user_cache_path("kfsod"))


@contextmanager
def atomic(file: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and move it to `file` if the block succeeds.

    Args:
        file: The destination. Its folder is created.
        durable: Also wait for the disk, so that the file survives a power cut.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name[:200]}.{os.getpid()}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
