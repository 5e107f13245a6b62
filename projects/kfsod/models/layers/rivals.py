"""Competition between the classes of a bank."""

import torch
from torch import Tensor

# A cosine that unrelated things reach: the rival of a class that has no other.
_FLOOR = 0.15


def against_rivals(cosines: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Each chosen class's cosine, and the best of any other class.

    Args:
        cosines: To every class of the bank, shape (..., L).
        classes: The chosen classes, shape (..., K), whose leading axes may be 1.

    Returns:
        Two float32 tensors of shape (..., K).
    """
    cosines = cosines.float()
    classes = classes.expand(*cosines.shape[:-1], -1)
    best, winner = cosines.max(dim=-1, keepdim=True)
    second = cosines.scatter(-1, winner, _FLOOR).amax(dim=-1, keepdim=True)
    return cosines.gather(-1, classes), torch.where(classes == winner, second, best).clamp(
        min=_FLOOR
    )
