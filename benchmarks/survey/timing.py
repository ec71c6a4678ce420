"""One line of the survey."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.measuring import Measured


@dataclass(frozen=True)
class Timing:
    step: str
    seconds: float | None = None
    cpu_seconds: float | None = None
    """Unlike `seconds`, it hardly changes when the machine is busy."""
    peak_bytes: int | None = None
    note: str = ""

    def cells(self) -> list[str]:
        times = ("" if each is None else f"{each:.2f}" for each in (self.seconds, self.cpu_seconds))
        return [self.step, *times, "" if self.peak_bytes is None else f"{self.peak_bytes / 1e6:,.0f}", self.note]


def timed(step: str, measure: Callable[[], Measured]) -> Timing:
    """The CPU time is that of this process, and of the descendants that were waited for."""
    before = sum(os.times()[:4])
    measured = measure()
    return Timing(step, measured.seconds, sum(os.times()[:4]) - before, measured.peak_bytes)
