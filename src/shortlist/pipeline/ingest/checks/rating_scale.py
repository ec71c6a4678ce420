"""Recognises the usual rating scales, so that a stray 99 among stars is caught with no setting."""

from collections.abc import Iterable

_USUAL_TOPS = (5, 10, 100)
_SHARP_DROP = 3
_MAX_TYPO_SHARE = 0.005  # more ratings than this just over the top are part of the scale
_MAX_STRAY_SHARE = 0.2


class RatingCounts:
    """How many ratings round up to each whole number (`step`), and how many of those equal it (`exact`)."""

    def __init__(self, steps: Iterable[tuple[int, bool, int]]) -> None:
        self._steps = list(steps)
        self.total = sum(count for _, _, count in self._steps)

    def at(self, value: int) -> int:
        return sum(count for step, exact, count in self._steps if exact and step == value)

    def above(self, value: int) -> int:
        return sum(count for step, _, count in self._steps if step > value)

    def negative(self) -> int:
        return self.total - self.above(0) - self.at(0)


def plain_scale(counts: RatingCounts) -> tuple[float, float] | None:
    """The scale, if ratings stop sharply at a usual maximum. Play counts tail off instead, and have none."""
    for top in _USUAL_TOPS:
        just_over = counts.above(top) - counts.above(2 * top)
        strays = counts.above(top) + counts.negative()
        stops = counts.at(top) > _SHARP_DROP * just_over and counts.at(top) >= counts.negative()
        if (
            stops
            and just_over <= max(2, _MAX_TYPO_SHARE * counts.total)
            and strays <= _MAX_STRAY_SHARE * counts.total
            and counts.at(top) >= counts.total / (20 * top)
        ):
            return 0.0, float(top)
    return None
