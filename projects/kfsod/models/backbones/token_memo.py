"""Remembering a backbone's latest output, for callers who show it the same pixels again."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor


class TokenMemo:
    """Keeps up to `megabytes` of tokens, dropping those used longest ago. Threads may share it."""

    def __init__(self, megabytes: float) -> None:
        self._room, self._lock = megabytes * 1e6, threading.Lock()
        self._tokens: OrderedDict[tuple, Tensor] = OrderedDict()

    def __deepcopy__(self, memo: dict) -> TokenMemo:
        return self  # Copies of a model have the same frozen backbone.

    def get(self, backbone: str, image: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """The tokens of `image` under the backbone with this identity."""
        content = hashlib.blake2b(image.cpu().contiguous().numpy().data).digest()
        key = backbone, image.device, image.shape, content
        with self._lock:
            if key in self._tokens:
                self._tokens.move_to_end(key)
                return self._tokens[key]
        tokens = compute(image)
        with self._lock:
            if key not in self._tokens:
                self._tokens[key] = tokens
                self._room -= tokens.nbytes
            while self._room < 0 and self._tokens:
                self._room += self._tokens.popitem(last=False)[1].nbytes
        return tokens
