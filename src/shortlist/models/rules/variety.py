"""Tells which items are of a kind, by their titles, so that a list can spread them out."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.rules import VARIETY_PLACES
from shortlist.models.kernels.compiled import kernel
from shortlist.models.ratings.tf_idf import term_counts, tf_idf

ALIKE = 0.1
"""The cosine between two titles' TF-IDF vectors from which they are alike: about one telling word in common."""
LOOKAHEAD = 10
"""How many candidates may overtake one that has too many like it before it."""


def title_columns(catalogue: pa.Table) -> dict[str, pa.Array]:
    """Each title's TF-IDF vector, as a list of rising `terms` and one of their `weights`."""
    # A year or a pack size makes no two items alike.
    words = pc.replace_substring_regex(catalogue["title"].cast(pa.string()), r"\b\d+\b", " ")
    vectors = tf_idf(term_counts(pa.table({"title": words}))).sorted_indices()
    offsets = vectors.indptr.astype(np.int32)
    columns = {"terms": vectors.indices.astype(np.int32), "weights": vectors.data.astype(np.float32)}
    return {name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()}


class Variety(NamedTuple):
    """The titles' vectors by item code, and the limit on alike items, as kernels take them."""

    starts: np.ndarray
    terms: np.ndarray
    weights: np.ndarray
    signatures: np.ndarray
    """A bit for each term of an item. Most pairs have no bit in common, which settles that they are not alike."""
    max_alike: int
    threshold: float

    @classmethod
    def of(cls, terms: pa.Array, weights: pa.Array, max_alike: int) -> Self:
        """From the columns of `title_columns`, in which an item may be null."""
        lengths = pc.list_value_length(terms).fill_null(0).to_numpy()
        codes, values = (np.array(column.flatten()) for column in (terms, weights))
        signatures = np.zeros(len(terms), np.int64)
        np.bitwise_or.at(signatures, np.repeat(np.arange(len(terms)), lengths), np.int64(1) << codes % 63)
        return cls(np.append(0, np.cumsum(lengths, dtype=np.int64)), codes, values, signatures, max_alike, ALIKE)

    @classmethod
    def unlimited(cls) -> Self:
        return cls.of(pa.array([], pa.list_(pa.int32())), pa.array([], pa.list_(pa.float32())), VARIETY_PLACES)

    @property
    def lookahead(self) -> int:
        return LOOKAHEAD if len(self.terms) else 0


@kernel
def is_crowded(variety: Variety, item: int, lists: np.ndarray, row: int, length: int) -> bool:
    """Whether an item after the first `length` of a list would be one too many of its kind in ten places."""
    starts, terms, weights, signatures, max_alike, threshold = variety
    first_place, alike = max(0, length - VARIETY_PLACES + 1), 0
    for place in range(first_place, length):
        alike += signatures[item] & signatures[lists[row, place]] != 0
    for place in range(first_place, length if alike >= max_alike else 0):  # take off those that only seemed alike
        other = lists[row, place]
        if alike >= max_alike and signatures[item] & signatures[other]:
            own, theirs, cosine = starts[item], starts[other], 0.0
            while own < starts[item + 1] and theirs < starts[other + 1]:
                first, second = terms[own], terms[theirs]
                cosine += weights[own] * weights[theirs] * (first == second)
                own += first <= second
                theirs += second <= first
            alike -= cosine < threshold
    return alike >= max_alike


@kernel
def crowded_lists(variety: Variety, lists: np.ndarray) -> np.ndarray:
    """A mask of the lists, padded with -1, that have too many alike items somewhere."""
    crowded = np.zeros(len(lists), np.bool_)
    for row in range(len(lists)):
        for place in range(lists.shape[1]):
            if lists[row, place] >= 0 and is_crowded(variety, lists[row, place], lists, row, place):
                crowded[row] = True
    return crowded
