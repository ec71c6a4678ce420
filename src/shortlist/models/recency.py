"""How recent each pair is, on scales that do not depend on the unit of time or the span of the data."""

from typing import NamedTuple, Self

import numpy as np

from shortlist.models.compiled import kernel
from shortlist.models.events import NO_TIME
from shortlist.models.threads import balanced_blocks, run_blocks


class Calendar(NamedTuple):
    """The present is a high quantile and not the maximum, so that a few mistyped years change nothing."""

    median: int
    present: int

    @classmethod
    def of(cls, time: np.ndarray) -> Self | None:
        dated = time[time != NO_TIME]
        return cls(*np.quantile(dated, [0.5, 0.99], method="lower", overwrite_input=True)) if len(dated) else None

    def age(self, time: np.ndarray) -> np.ndarray:
        """Each time's age, where the median age is 1. A missing time has that age too."""
        age = (self.present - np.where(time == NO_TIME, self.median, time).clip(max=self.present)).astype(np.float32)
        return age / np.float32(max(1, self.present - self.median))


def age_in_history(indptr: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The share of the same user's pairs that came later. Pairs of one moment get the middle of their run."""
    ages = np.empty(len(time), np.float32)
    run_blocks(lambda rows: _rank_rows(indptr[rows.start : rows.stop + 1], time, ages), balanced_blocks(indptr))
    return ages


@kernel
def _rank_rows(indptr: np.ndarray, time: np.ndarray, ages: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        start, count = indptr[row], indptr[row + 1] - indptr[row]
        order = np.argsort(time[start : start + count], kind="mergesort")
        first = 0
        for stop in range(1, count + 1):
            if stop == count or time[start + order[stop]] != time[start + order[first]]:
                for at in range(first, stop):
                    ages[start + order[at]] = 1 - (first + stop + 1) / (2 * count)
                first = stop
