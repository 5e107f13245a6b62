"""A folder for Numba's cache on a machine with no home folder.

Where Numba can write neither beside a module nor in the home folder, importing any module with a
cached function fails. That hits this package's kernels, and imgaug, which MMDetection imports.
"""

import atexit
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

from numba.core import config
from platformdirs import user_cache_path

from kfsod.files import cache_folder


def ensure_numba_cache() -> None:
    """Keep Numba's own folder if it is writable. Else use kfsod's, or else a temporary one."""
    if _writable(lambda: Path(config.CACHE_DIR).absolute() if config.CACHE_DIR else _in_home()):
        return
    if not (folder := _writable(lambda: cache_folder() / "numba")):
        folder = Path(mkdtemp(prefix="kfsod-numba-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    config.reload_config()


def _in_home() -> Path:
    return user_cache_path("numba", appauthor=False)


def _writable(locate: Callable[[], Path]) -> Path | None:
    """The folder that `locate` gives, if a file can be made there."""
    try:
        folder = locate()
        if folder.parts[0] == "~":  # No home folder is known.
            return None
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError, RuntimeError:
        return None
    return folder
