"""Turns the catalogue's tags, categories and titles into a TF-IDF vector for each item."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from shortlist.models.kernels.sparse.entries import per_entry, row_sums, with_values

_BETWEEN_WORDS = r"[^\pL\pM\pN]+"


def term_counts(catalogue: pa.Table, *, titles: bool = True) -> csr_array:
    """Items by terms. A tag, a category and a word are different terms even if they are spelt alike."""
    parts = [csr_array((len(catalogue), 0), dtype=np.float32)]
    for items, terms, counts in _occurrences(catalogue, titles):
        terms = pc.utf8_lower(pc.utf8_trim_whitespace(terms))
        usable = pc.not_equal(terms, "").fill_null(False).to_numpy(zero_copy_only=False) & (counts > 0)
        coded = terms.filter(usable).dictionary_encode()
        places = (items[usable].astype(np.int32), coded.indices.to_numpy())
        parts.append(csr_array((counts[usable].astype(np.float32), places), (len(catalogue), len(coded.dictionary))))
    return hstack(parts, format="csr")


def tf_idf(counts: csr_array) -> csr_array:
    """Rows of length 1, less the terms that only one item has: those make no two items alike."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    described = np.count_nonzero(np.diff(counts.indptr))
    weights = np.log1p(counts.data) * np.log((1 + described) / holders[counts.indices])
    lengths = np.sqrt(row_sums(counts, weights**2))
    return with_values(counts, weights / per_entry(counts, lengths))[:, np.flatnonzero(holders > 1)]


def _occurrences(catalogue: pa.Table, titles: bool) -> Iterator[tuple[np.ndarray, pa.Array, np.ndarray]]:
    """For each column: the item, the text and the count of each term in it."""
    present = {name: catalogue[name].combine_chunks() for name in catalogue.column_names}
    columns = {name: column for name, column in present.items() if column.null_count < len(column)}
    if (tags := columns.get("tags")) is not None:
        if pa.types.is_map(tags.type):
            tags = tags.cast(pa.list_(pa.struct([tags.type.key_field, tags.type.item_field])))
            names, counts = tags.flatten().flatten()
            yield pc.list_parent_indices(tags).to_numpy(), names, counts.fill_null(1).to_numpy()
        else:
            yield _once_each(tags)
    if (categories := columns.get("category")) is not None:
        yield np.arange(len(categories)), categories.cast(pa.string()), np.ones(len(categories))
    if titles and "title" in columns:
        yield _once_each(pc.split_pattern_regex(columns["title"].cast(pa.string()), _BETWEEN_WORDS))


def _once_each(lists: pa.Array) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    terms = lists.flatten().cast(pa.string())
    return pc.list_parent_indices(lists).to_numpy(), terms, np.ones(len(terms))
