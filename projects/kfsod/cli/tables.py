"""Markdown tables for the terminal."""

from collections.abc import Sequence
from statistics import fmean, stdev

from terminaltables import GithubFlavoredMarkdownTable


def table(rows: Sequence[Sequence[object]]) -> str:
    return GithubFlavoredMarkdownTable([[str(cell) for cell in row] for row in rows]).table


def sweep_table(protocol: str, scores: dict[tuple[int, int], dict[str, float]]) -> str:
    """For each shot count, and for their mean: the mean ± standard deviation over draws."""
    shots, seeds = (list(dict.fromkeys(axis)) for axis in zip(*scores, strict=True))
    rows = [[protocol, *(f"{count}-shot" for count in shots), "mean"]]
    for name in next(iter(scores.values())):
        columns = [[scores[count, seed][name] for seed in seeds] for count in shots]
        columns.append([fmean(draw) for draw in zip(*columns, strict=True)])
        rows.append([name.replace("_", " "), *map(_spread, columns)])
    return table(rows)


def _spread(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
