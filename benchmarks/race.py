"""Times several libraries at one piece of work, in turn, so that a busy moment falls on all of them."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any

OURS = "shortlist"


@dataclass(frozen=True)
class Entrant:
    library: str
    run: Callable[[], Any]
    """The work that is timed."""
    quality: Callable[[Any], float]
    """Measures what `run` returned, off the clock."""


@dataclass(frozen=True)
class Race:
    work: str
    measure: str
    entrants: Sequence[Entrant]


@dataclass(frozen=True)
class Result:
    work: str
    library: str
    seconds: float
    """The median of `runs`."""
    runs: list[float]
    measure: str
    quality: float


def run(race: Race, repeats: int) -> list[Result]:
    """A first round, not timed, measures quality and lets every library load and compile."""
    qualities = [entrant.quality(entrant.run()) for entrant in race.entrants]
    rounds = [[_seconds(entrant.run) for entrant in race.entrants] for _ in range(repeats)]
    return [
        Result(race.work, entrant.library, median(runs), list(runs), race.measure, quality)
        for entrant, quality, runs in zip(race.entrants, qualities, zip(*rounds, strict=True), strict=True)
    ]


def markdown(results: Sequence[Result]) -> str:
    ours = {result.work: result.seconds for result in results if result.library == OURS}
    lines = ["| Work | Library | Seconds | Times Shortlist's | Quality |", "|---|---|--:|--:|---|"]
    for result in results:
        work, ratio = result.work if result.library == OURS else "", result.seconds / ours[result.work]
        quality = f"{result.measure} {result.quality:.4f}"
        lines.append(f"| {work} | {result.library} | {result.seconds:.3f} | {ratio:.1f} | {quality} |")
    return "\n".join(lines)


def _seconds(work: Callable[[], Any]) -> float:
    gc.collect()
    start = perf_counter()
    work()
    return perf_counter() - start
