"""A folder of frozen features, bounded in size and safe to share between runs."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kfsod.files import atomic, cache_folder

logger = logging.getLogger(__name__)

_SUFFIX = ".features"


class FeatureCache:
    """Files are named by a hash of their key, and appear only once they are whole.

    Args:
        root: Default: the `cache_folder`.
        max_gb: Past this size, the files used longest ago are deleted.
    """

    def __init__(self, root: str | None = None, max_gb: float = 40.0) -> None:
        self.root = Path(root or cache_folder())
        self.limit = int(max_gb * 1e9)
        self._until_trim, self._writable = 0, True

    def get(self, image: Path, recipe: str, compute: Callable[[], Tensor]) -> Tensor:
        """The features that `recipe` describes for the content of `image`, mapped from disk."""
        status = image.stat()
        key = _content_hash(image, status.st_size, status.st_mtime_ns) + recipe.encode()
        file = self.root / (hashlib.sha256(key).hexdigest()[:32] + _SUFFIX)
        with contextlib.suppress(OSError, SafetensorError):
            features = load_file(file)["features"]
            with contextlib.suppress(OSError):  # Someone else's cache may be read-only.
                os.utime(file)
            return features
        features = compute()
        if self._writable and features.nbytes < self.limit // 2:
            self._store(file, features)
        return features

    def _store(self, file: Path, features: Tensor) -> None:
        try:
            self._make_room(features.nbytes)
            with atomic(file, durable=False) as partial:
                partial.write_bytes(save(dict(features=features.contiguous())))
        except OSError as error:
            self._writable = False
            logger.warning(
                "cannot write to %s (%s), so features are computed at each use. "
                "Point KFSOD_CACHE at another folder",
                self.root,
                error.strerror,
            )

    def _make_room(self, needed: int) -> None:
        """Scan the folder seldom, and free enough to last until the next scan."""
        self._until_trim -= needed
        if self._until_trim > 0:
            return
        self._until_trim = self.limit // 50
        files = []
        for file in self.root.glob(f"*{_SUFFIX}*"):  # This takes in what a killed writer left.
            with contextlib.suppress(FileNotFoundError):
                files.append((file.stat().st_mtime_ns, file.stat().st_size, file))
        room = self.limit - self._until_trim - needed
        for _, size, file in sorted(files, reverse=True):
            room -= size
            if room < 0:
                file.unlink(missing_ok=True)


@cache
def _content_hash(image: Path, size: int, modified: int) -> bytes:
    return hashlib.sha256(image.read_bytes()).digest()
