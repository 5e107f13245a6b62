"""What a search must know of the learnt classes, whichever model finds them."""

from dataclasses import dataclass

from .examples import is_negative
from .scale import WorkingScale


@dataclass(frozen=True)
class Classes:
    """
    Attributes:
        names: What a predictor's labels index. Negative classes come last.
        scale: How large to show images. None shows them as they are.
        score_thr: The default threshold.
    """

    names: tuple[str, ...]
    scale: WorkingScale | None
    score_thr: float

    @property
    def reported(self) -> tuple[str, ...]:
        """The classes that users asked to find."""
        return tuple(name for name in self.names if not is_negative(name))
