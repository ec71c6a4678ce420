"""The smallest of some keys, without sorting them."""

import numpy as np

from shortlist.models.kernels.compiled import kernel


@kernel
def select(keys: np.ndarray, size: int, rank: int) -> int:
    """The value at `rank` among the first `size` keys, which it puts in that place. Quickselect, without branches."""
    low, high, state = 0, size, 1
    while True:
        state = (state * 48271) % 2147483647  # a wandering pivot, so that no order of the input is slow
        pivot, smaller = keys[low + state % (high - low)], low
        for at in range(low, high):
            key = keys[at]
            keys[at], keys[smaller] = keys[smaller], key
            smaller += key < pivot
        if rank < smaller:
            high = smaller
            continue
        low = smaller
        for at in range(smaller, high):
            key = keys[at]
            keys[at], keys[low] = keys[low], key
            low += key == pivot
        if rank < low:
            return pivot
