"""How recent each pair is, on scales that do not depend on the unit of time or the span of the data."""

from typing import NamedTuple, Self

import numpy as np

from shortlist.models.events import NO_TIME
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.threads import balanced_blocks, run_blocks


class Clock(NamedTuple):
    """Measures ages against the data, so that no setting depends on its span."""

    present: float
    """The last time that is not far beyond all the others, so that a few mistyped years change nothing."""
    median_age: float

    @classmethod
    def of(cls, time: np.ndarray) -> Self:
        dated = time[time != NO_TIME]
        if not len(dated):
            return cls(0.0, 1.0)
        median, late = np.quantile(dated, [0.5, 0.99], method="lower").tolist()
        present = int(dated[dated <= late + (late - median) // 4].max())
        return cls(float(present), float(max(1, present - median)))

    def ages(self, moments: np.ndarray) -> np.ndarray:
        """0 for the present or later, and 1 for the median."""
        return (self.present - moments).clip(min=0) / self.median_age


def as_moments(time: np.ndarray) -> np.ndarray:
    """Times as floats, with NaN for none."""
    return np.where(time == NO_TIME, np.nan, time)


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
