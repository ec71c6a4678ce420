"""The rules about where on a list an item stands: boosts, pins and the places of new items."""

import numpy as np

from shortlist.models.kernels.compiled import kernel


def boosted(candidates: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Rows of items, padded with -1, in the order of their ranks divided by their factors. The higher wins a tie."""
    own = factors[candidates]
    ranks = np.where(candidates < 0, np.inf, np.arange(1, candidates.shape[1] + 1) / own)
    return np.take_along_axis(candidates, np.lexsort((-own, ranks), axis=1), axis=1)


@kernel
def reserved_order(wanted: np.ndarray, reserved: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """For each place of each list, which entry goes there.

    A list starts with some `reserved` entries, which each go to the place that is `wanted` for them, or else to the
    next free one, or on a short list to the last free one. The other entries keep their order around them.
    """
    order = np.full((len(lengths), width), -1, np.int32)
    for row, length in enumerate(lengths):
        for entry in range(reserved[row]):
            place = min(wanted[row, entry], length - 1)
            while place < length - 1 and order[row, place] >= 0:
                place += 1
            while order[row, place] >= 0:
                place -= 1
            order[row, place] = entry
        entry = reserved[row]
        for place in range(width):
            if order[row, place] < 0:
                order[row, place] = entry
                entry += 1
    return order
