"""Timing calls side by side, and their memory. The memory figures need Linux and glibc."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import torch


class Cost(NamedTuple):
    """A call's median time, and the most memory that it took beyond what was in use before."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        time = f"{self.seconds:.1f} s" if self.seconds >= 2 else f"{1000 * self.seconds:.0f} ms"
        return f"{time}, {self.megabytes:.0f} MB"


def compare(*calls: Callable[[], object], repeats: int = 3, gpu: bool = False) -> list[Cost]:
    """Run each call once for its memory, which also warms it up, and then all of them in turn.

    With no `repeats`, for slow calls, the time is that of the first run.
    """
    first = [_first_run(call, gpu) for call in calls]
    rounds = [[seconds(call, gpu) for call in calls] for _ in range(repeats)]
    times = map(median, zip(*rounds, strict=True)) if rounds else (one.seconds for one in first)
    return [one._replace(seconds=time) for one, time in zip(first, times, strict=True)]


def seconds(call: Callable[[], object], gpu: bool = False) -> float:
    start = perf_counter()
    call()
    if gpu:
        torch.cuda.synchronize()
    return perf_counter() - start


def ratio(slow: Cost, fast: Cost) -> str:
    return f"{slow.seconds / fast.seconds:.2f}x"


def _first_run(call: Callable[[], object], gpu: bool) -> Cost:
    if gpu:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return Cost(seconds(call, gpu), (torch.cuda.max_memory_allocated() - before) / 1e6)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = _peak_bytes()
    return Cost(seconds(call), (_peak_bytes() - before) / 1e6)


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
