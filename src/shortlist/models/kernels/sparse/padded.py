"""A few items for each user, as rows of one length that are padded with -1."""

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel


def kept_entries(values: np.ndarray, items: np.ndarray, kept: np.ndarray, n_items: int) -> csr_array:
    """Users by items, with the values at the places that a mask picks out."""
    starts = np.append(0, np.cumsum(np.count_nonzero(kept, axis=1))).astype(np.int32)
    return csr_array((values[kept], items[kept], starts), shape=(len(items), n_items))


@kernel
def merge_repeats(items: np.ndarray, points: np.ndarray, n_items: int) -> None:
    """Move the points of each row's items to their first places. The padding gets none."""
    sums = np.zeros(n_items + 1, np.float32)
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            sums[item] += points[row, place]
        sums[-1] = 0
        for place, item in enumerate(items[row]):
            points[row, place], sums[item] = sums[item], 0
