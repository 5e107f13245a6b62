"""What a user chooses about learning. A class file keeps it."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from kfsod.errors import InputError

Effort = Literal["quick", "default", "best"]
EFFORTS = get_args(Effort)

_FEWEST_CELLS, _MOST_CELLS = 4, 10_000


@dataclass(frozen=True)
class LearningSettings:
    """A user's choices.

    Attributes:
        effort: How much time to spend, in learning and in detecting.
        mirror: Whether flipped and turned copies of an example are of its class too.
        cells: The working scale: the cells along the longer side of an image like the examples'.
            None lets the examples' sizes decide.
    """

    effort: Effort = "default"
    mirror: bool = True
    cells: int | None = None

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise InputError(f"effort is {self.effort!r}; use one of {', '.join(EFFORTS)}")
        if self.cells is not None and not _FEWEST_CELLS <= self.cells <= _MOST_CELLS:
            raise InputError(f"cells is {self.cells}; use {_FEWEST_CELLS} to {_MOST_CELLS}")

    def updated(self, **choices: Any) -> LearningSettings:
        """These settings, with each of `choices` that is not None in place of its own."""
        return replace(self, **{key: value for key, value in choices.items() if value is not None})
