"""Times several libraries at one piece of work, in turn, so that a busy moment falls on all of them."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from statistics import median
from typing import Any

from benchmarks.measuring import Measured, in_this_process

OURS = "shortlist"
SLOW_SECONDS = 20


@dataclass(frozen=True)
class Entrant:
    library: str
    run: Callable[[], Any]
    """The work. It may return a `Measured`, to report its own seconds and peak memory."""
    quality: Callable[[Any], float]
    """Measures what `run` returned, or the `value` of its `Measured`, off the clock."""
    package: str | None = None
    """The distribution whose version is recorded, if it is not `library`."""


@dataclass(frozen=True)
class Race:
    work: str
    measure: str
    entrants: Sequence[Entrant]
    """The first is Shortlist, which the others are compared with."""
    once: bool = False
    """Whether the first round is the only one."""


@dataclass(frozen=True)
class Result:
    work: str
    library: str
    version: str
    seconds: float
    """The median of `runs`."""
    runs: list[float]
    peak_bytes: int
    """The median of the runs' peaks."""
    measure: str
    quality: float


def run(race: Race, repeats: int) -> list[Result]:
    """A first round measures quality and lets every library load and compile.

    It counts only for a peer that took over `SLOW_SECONDS` in it, which is then not run again.
    """
    qualities, runs, again = [], [], []
    for entrant in race.entrants:
        first = _once(entrant)
        qualities.append(entrant.quality(first.value))
        slow = race.once or (first.seconds > SLOW_SECONDS and entrant is not race.entrants[0])
        runs.append([(first.seconds, first.peak_bytes)] if slow else [])
        if not slow:
            again.append((entrant, runs[-1]))
    for entrant, its_runs in again * repeats:
        measured = _once(entrant)
        its_runs.append((measured.seconds, measured.peak_bytes))
    results = []
    for entrant, quality, its_runs in zip(race.entrants, qualities, runs, strict=True):
        seconds, peaks = map(list, zip(*its_runs, strict=True))
        who = race.work, entrant.library, version(entrant.package or entrant.library)
        results.append(Result(*who, median(seconds), seconds, round(median(peaks)), race.measure, quality))
    return results


def _once(entrant: Entrant) -> Measured:
    outer = in_this_process(entrant.run)
    measured = outer.value if isinstance(outer.value, Measured) else outer
    print(f"  {entrant.library}: {measured.seconds:.3f} s", file=sys.stderr)
    return measured
