"""Finding examples that look wrong, before they are learnt from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from kfsod.core.examples import is_negative
from kfsod.datasets.shots import BoxRef

# An example is reported if another class leads its own by this much in cosine,
_LEAD = 0.1
# or if it reaches less than this share of its class's median cosine.
_SHARE = 0.4


class Suspect(NamedTuple):
    """An example, by its index, and the class that it resembles more, if any."""

    example: int
    resembles: str | None


class ClassSummary(NamedTuple):
    """How many examples a class used, and a line on each that looks wrong."""

    examples: int
    suspects: list[str]


def summarize(
    boxes: Sequence[BoxRef], vectors: Tensor, classes: Sequence[str]
) -> dict[str, ClassSummary]:
    """By class, given each example's unit vector."""
    labels = torch.tensor([classes.index(record.names[row]) for record, row in boxes])
    used = labels.bincount().tolist()
    summary = {name: ClassSummary(used[label], []) for label, name in enumerate(classes)}
    for index, resembles in find_suspects(vectors, labels, classes):
        record, row = boxes[index]
        place = ", ".join(f"{value:.0f}" for value in record.boxes[row])
        reason = f"looks more like '{resembles}'" if resembles else "looks unlike the others"
        summary[record.names[row]].suspects.append(f"{record.path} ({place}) {reason}")
    return summary


def find_suspects(vectors: Tensor, labels: Tensor, classes: Sequence[str]) -> list[Suspect]:
    """Compare each example's unit vector with the means of all the other examples."""
    members = one_hot(labels, len(classes)).to(vectors)
    sums = members.T @ vectors
    own = (vectors * normalize(sums[labels] - vectors, dim=1)).sum(dim=1)
    best, rival = (vectors @ normalize(sums, dim=1).T - 2 * members).max(dim=1)
    suspects = []
    for index, label in enumerate(labels.tolist()):
        peers = own[labels == label]
        if len(peers) < 3 or is_negative(classes[label]):  # Negatives need not look alike.
            continue
        if best[index] > own[index] + _LEAD:
            suspects.append(Suspect(index, classes[int(rival[index])]))
        elif own[index] < _SHARE * torch.median(peers):
            suspects.append(Suspect(index, None))
    return suspects
