"""Replaces numbers with bands that have round edges and about equal head counts."""

from decimal import Decimal
from itertools import count, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MOST_PLAIN_NUMBERS = 12
"""An attribute with more distinct numbers than this is banded."""
MOST_BANDS = 6

# A plus sign, a leading zero or eight digits alone make a code, such as a telephone or account number.
_QUANTITY = r"^-?((0|[1-9]\d{0,6})|(0|[1-9]\d{0,14})?\.\d+)([eE][-+]?\d{1,2})?$"


def banded(values: pa.Array, customers: np.ndarray, k: int) -> pa.Array:
    """The label of each of some distinct values, given how many customers have it. Text stays as it is.

    The outer bands are open, so that no label gives away the lowest or the highest number.
    """
    is_number = pc.match_substring_regex(values, _QUANTITY)
    numbers = values.filter(is_number).cast(pa.float64()).to_numpy()
    if len(numbers) <= MOST_PLAIN_NUMBERS:
        return values
    edges = _edges(np.repeat(numbers, customers[is_number.to_numpy(zero_copy_only=False)]), k)
    if not edges:
        return values
    between = (f"{low:f} to under {high:f}" for low, high in pairwise(edges))
    labels = pa.array([f"under {edges[0]:f}", *between, f"{edges[-1]:f} or more"])
    bands = np.searchsorted(np.array(edges, float), numbers, side="right")
    return pc.replace_with_mask(values, is_number, labels.take(bands))


def _edges(numbers: np.ndarray, k: int) -> list[Decimal]:
    bands = min(MOST_BANDS, len(numbers) // k)
    if bands < 2:
        return []
    shares = (np.arange(1, bands)[:, None] + [-1 / 3, 1 / 3]) / bands
    spans = np.quantile(numbers, shares, method="lower").tolist()
    edges = {_roundest(Decimal(repr(low)), Decimal(repr(high))) for low, high in spans}
    lowest = numbers.min()
    if float(min(edges)) <= lowest < numbers.max():  # so many have the lowest number that it fills a band
        above = np.quantile(numbers[numbers > lowest], [0, 1 / bands], method="lower").tolist()
        edges.add(_roundest(*(Decimal(repr(number)) for number in above)))
    return sorted(edge for edge in edges if float(edge) > lowest)


def _roundest(low: Decimal, high: Decimal) -> Decimal:
    """The multiple of the largest step among ... 100, 50, 10, 5, 1, 0.5 ... that lies from `low` to `high`."""
    powers = count(max(abs(low), abs(high)).adjusted(), -1)
    steps = (Decimal(digit).scaleb(power) for power in powers for digit in (5, 1))
    nearest = (((low + high) / 2 / step).to_integral_value() * step for step in steps)
    return next(edge for edge in nearest if low <= edge <= high).normalize() + 0  # adding 0 turns -0 into 0
