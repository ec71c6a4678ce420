"""Item-to-item matrices that come from descriptions, and sums over any such matrix for a few candidates."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from shortlist.models.compiled import kernel
from shortlist.models.ratings.terms import term_counts, tf_idf
from shortlist.models.retail.cooccurrence import Cooccurrence, Formula
from shortlist.models.retail.products import Rows
from shortlist.models.simd import LANES, aligned_zeros, load, splat, store

_NEIGHBOURS = 50
_MOST_HOLDERS = 2000  # a term that more items have says little, and costs the square of their number
_ID_REACH = 12
_ID_LETTERS = 24


def by_content(catalogue: pa.Table) -> csr_array:
    """The cosine between the items' tags, categories and titles."""
    by_term = tf_idf(term_counts(catalogue)).T.tocsr()
    return Cooccurrence.of(by_term[np.flatnonzero(np.diff(by_term.indptr) <= _MOST_HOLDERS)], Formula()).nearest(
        _NEIGHBOURS
    )


def by_id(ids: pa.Array) -> csr_array:
    """Items whose ids sort close together and begin alike: often variants, one range or branches of one chain."""
    order = pc.sort_indices(ids).to_numpy().astype(np.int32)
    heads = pc.utf8_slice_codeunits(ids.take(order), 0, _ID_LETTERS).to_numpy(zero_copy_only=False)
    letters = heads.astype(f"U{_ID_LETTERS}").view(np.uint32).reshape(len(ids), _ID_LETTERS)
    lengths = np.count_nonzero(letters, axis=1).clip(min=1)
    with_next = np.logical_and.accumulate((letters[:-1] == letters[1:]) & (letters[1:] > 0), axis=1).sum(axis=1)
    links, shared = csr_array((len(ids), len(ids)), dtype=np.float32), with_next
    for step in range(1, min(_ID_REACH + 1, len(ids))):
        alike = (shared / np.maximum(lengths[:-step], lengths[step:])) ** 2 / np.sqrt(step)
        links += csr_array((alike.astype(np.float32), (order[:-step], order[step:])), shape=links.shape)
        shared = np.minimum(shared[:-1], with_next[step:])
    return links + links.T


def linked_sums(pairs: Rows, weights: np.ndarray, links: Rows, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, its links from a user's items: their sum under each column of weights, and the strongest.

    `weights` is `padded`, with a row for each of the pairs. `candidates` has a row for each user, padded with -1.
    """
    users, width = candidates.shape
    sums, strongest = aligned_zeros(users * (width + LANES), LANES), np.zeros((users, width + LANES), np.float32)
    _add_links(pairs, weights, links, candidates, sums, strongest)
    return sums.reshape(users, -1, LANES)[:, :width], strongest[:, :width]


@kernel
def _add_links(
    pairs: Rows, weights: np.ndarray, links: Rows, candidates: np.ndarray, sums: np.ndarray, strongest: np.ndarray
) -> None:
    width = candidates.shape[1]
    # Other items add to spare places, since a test could not be predicted. There are several, so that none is waited on.
    places = np.empty(len(links.starts) - 1, np.uint32)
    for item in range(len(places)):
        places[item] = width + item % LANES
    for row in range(len(candidates)):
        first, own = np.uint64(row * (width + LANES)), strongest[row]
        for place, item in enumerate(candidates[row]):
            if item >= 0:
                places[item] = place
        for pair in range(pairs.starts[row], pairs.starts[row + 1]):
            weight, source = load(weights, pair, 0), pairs.columns[pair]
            for at in range(np.uint64(links.starts[source]), np.uint64(links.starts[source + 1])):
                place, value = places[links.columns[at]], links.values[at] if len(links.values) else np.float32(1)
                store(sums, first + place, 0, load(sums, first + place, 0) + weight * splat(value))
                own[place] = max(own[place], value)
        for item in candidates[row]:
            if item >= 0:
                places[item] = width + item % LANES
