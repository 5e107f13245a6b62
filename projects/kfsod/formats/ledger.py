"""Writing into a user's folder, without replacing any file that the user made or edited."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path

from kfsod.errors import InputError
from kfsod.files import atomic

# One line for each file written, before it is written: its hash and its name.
_FILE = ".kfsod-output"


class Ledger:
    """Knows which files below `folder` are as it wrote them. Names are relative to the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digests: dict[str, list[str]] = defaultdict(list)
        if (folder / _FILE).exists():
            for line in (folder / _FILE).read_text("ascii", "replace").splitlines():
                digest, _, key = line.partition(" ")
                self._digests[key].append(digest)

    def knows(self, name: str) -> bool:
        """Whether anything was ever saved as `name`."""
        return bool(self._digests[_key(name)])

    def require_free(self, name: str) -> None:
        """Refuse if the file exists, and is not as it was written."""
        file, digests = self.folder / name, self._digests[_key(name)]
        if file.exists() and not (file.is_file() and _digest(file.read_bytes()) in digests):
            raise InputError(
                f"{file}: {'was edited' if digests else 'exists'}, and is not ours to overwrite. "
                "Move it, or choose another output folder"
            )

    def is_latest(self, name: str, content: bytes) -> bool:
        """Whether `content` was the last to be saved as `name`, whatever became of it since."""
        return self._digests[_key(name)][-1:] == [_digest(content)]

    def save(self, name: str, content: bytes) -> None:
        self.require_free(name)
        with (self.folder / _FILE).open("a") as ledger:
            ledger.write(f"\n{_digest(content)} {_key(name)}")
        self._digests[_key(name)].append(_digest(content))
        with atomic(self.folder / name, durable=False) as partial:
            partial.write_bytes(content)

    def remove(self, name: str) -> None:
        self.require_free(name)
        (self.folder / name).unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _key(name: str) -> str:
    """A name as one line of ASCII."""
    return json.dumps(name)


def written_names(folder: Path) -> frozenset[str]:
    """All that was ever saved below `folder`."""
    return frozenset(json.loads(key) for key in Ledger(folder)._digests if key)
