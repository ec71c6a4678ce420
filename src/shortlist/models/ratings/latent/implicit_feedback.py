"""Implicit feedback: which columns a row has rated tells where its vector lies, whatever the ratings were.

Each column has a link vector. A row is expected at the sum of its columns' links over the root of their number.
"""

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, load, splat, store
from shortlist.models.kernels.sparse.entries import per_entry, row_counts, with_values


def feedback(ratings: csr_array) -> csr_array:
    """The matrix that turns links into expected vectors."""
    return with_values(ratings, per_entry(ratings, row_counts(ratings).clip(min=1).astype(np.float32) ** -0.5))


def update_links(
    by_column: csr_array, gaps: np.ndarray, links: np.ndarray, penalties: np.ndarray, noise: np.ndarray
) -> None:
    """Set each link in turn to its best value given the others, plus `noise` in standard deviations.

    `by_column` is `feedback` transposed, and `gaps` each row's vector less what is expected of it. Both `gaps`
    and `links` change in place. `penalties` is one row. All are padded.
    """
    _update(by_column.indptr, by_column.indices, by_column.data, gaps, links, penalties, noise)


@kernel
def _update(
    indptr: np.ndarray,
    indices: np.ndarray,
    shares: np.ndarray,
    gaps: np.ndarray,
    links: np.ndarray,
    penalties: np.ndarray,
    noise: np.ndarray,
) -> None:
    deviations = np.empty((1, LANES), np.float32)
    for column in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[column]), np.uint64(indptr[column + 1])
        if start == stop:
            continue
        for at in range(0, links.shape[1], LANES):
            gradient, squares = splat(0), np.float32(0)
            for entry in range(start, stop):
                gradient = gradient + splat(shares[entry]) * load(gaps, indices[entry], at)
                squares += shares[entry] * shares[entry]
            for lane in range(LANES):
                deviations[0, lane] = noise[column, at + lane] * np.sqrt(squares + penalties[0, at + lane])
            old, penalty = load(links, column, at), load(penalties, 0, at)
            change = (gradient - penalty * old + load(deviations, 0, 0)) / (splat(squares) + penalty)
            store(links, column, at, old + change)
            for entry in range(start, stop):
                store(gaps, indices[entry], at, load(gaps, indices[entry], at) - splat(shares[entry]) * change)
