"""Telling the user what the search decided, without a line for each of 10,000 like photos."""

import logging
import re
from collections import Counter

logger = logging.getLogger(__name__)

# Remarks that differ only in their numbers are of one kind. So many of each are shown.
_SHOWN_OF_A_KIND = 3


class Remarks:
    """Logs the remarks of one run. At the end of its ``with`` block, it counts those left out."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._latest: dict[str, str] = {}

    def __enter__(self) -> Remarks:
        return self

    def __exit__(self, *error: object) -> None:
        for kind, count in self._counts.items():
            if (more := count - _SHOWN_OF_A_KIND) > 0:
                logger.warning("likewise for %d more, up to %s", more, self._latest[kind])

    def add(self, image: str, remark: str) -> None:
        if remark:
            kind = re.sub(r"\d[\d.,]*", "", remark)
            self._counts[kind] += 1
            self._latest[kind] = f"{image}: {remark}"
            if self._counts[kind] <= _SHOWN_OF_A_KIND:
                logger.warning("%s", self._latest[kind])
