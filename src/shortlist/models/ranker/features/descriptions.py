"""Item-to-item similarities that need no events: from the catalogue's text, and from ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, eye_array

from shortlist.models.dataset import Dataset
from shortlist.models.neighbours.cooccurrence import Cooccurrence, Formula
from shortlist.models.ratings.tf_idf import term_counts, tf_idf

_NEIGHBOURS = 50
_MOST_HOLDERS = 2000  # a term that more items have says little, and costs the square of their number
_ID_REACH = 12
_ID_LETTERS = 24


def described_links(data: Dataset) -> dict[str, csr_array]:
    """Item-to-item matrices. `own` links each item to itself, for when repeats may be recommended."""
    links = {"own": eye_array(data.n_items, dtype=np.float32, format="csr"), "id": by_id(data.item_ids)}
    if data.catalogue is not None:
        links["content"] = by_content(data.catalogue)
    return links


def by_content(catalogue: pa.Table) -> csr_array:
    """The cosine between the items' tags, categories and titles."""
    by_term = tf_idf(term_counts(catalogue)).T.tocsr()
    telling = by_term[np.flatnonzero(np.diff(by_term.indptr) <= _MOST_HOLDERS)]
    return Cooccurrence.of(telling, Formula()).nearest(_NEIGHBOURS)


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


def categories(catalogue: pa.Table | None) -> np.ndarray | None:
    """A code for each item's category, with 0 for none. None if no item has one."""
    if catalogue is None or "category" not in catalogue.column_names:
        return None
    coded = catalogue["category"].cast(pa.string()).combine_chunks().dictionary_encode()
    return coded.indices.fill_null(-1).to_numpy() + 1 if len(coded.dictionary) else None
