"""Turns a column of text into small codes, and decides which of its values may be shown."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.pipeline.privacy.k_anonymity.bands import banded

MISSING = 0
MOST_VALUES = 200
"""An attribute's values beyond its most common so many are taken as missing."""
OTHER = "(other)"


@dataclass(frozen=True)
class Attribute:
    """One attribute of every customer, as codes."""

    name: str
    codes: np.ndarray
    """One byte per customer: `MISSING`, or from 1 in the text order of the values."""
    labels: list[str]
    """What may be shown: the values that k customers share, and `OTHER` if k customers have the rest."""
    label_of_code: np.ndarray
    """A position in `labels`, or -1 for a code of which nothing may be shown."""


def code_attribute(name: str, column: pa.ChunkedArray, k: int) -> Attribute | None:
    """A column as an `Attribute`. None if it tells customers apart, or has no value that k of them share."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    written = pc.unique(text.filter(pc.not_equal(text, "")))
    rows = _positions(text, written)
    bands = banded(written, _head_counts(rows, len(written)), k)
    values = pc.unique(bands).sort()
    rows = np.append(_positions(bands, values), -1)[rows]
    customers = _head_counts(rows, len(values))

    kept = np.sort(np.argsort(-customers, kind="stable")[:MOST_VALUES])
    common = customers[kept] >= k
    if not common.any() or 2 * customers[kept][customers[kept] > 1].sum() < customers.sum():
        return None
    code_of_value = np.full(len(values) + 1, MISSING, np.uint8)
    code_of_value[kept] = np.arange(1, len(kept) + 1)
    rest = OTHER if customers[kept][~common].sum() >= k else None
    shown = [value if shared else rest for value, shared in zip(values.take(kept).to_pylist(), common, strict=True)]
    labels = sorted({label for label in shown if label is not None})
    label_of_code = np.array([-1 if label is None else labels.index(label) for label in (None, *shown)])
    return Attribute(name, code_of_value[rows], labels, label_of_code)


def _positions(column: pa.Array | pa.ChunkedArray, values: pa.Array) -> np.ndarray:
    return pc.index_in(column, value_set=values).fill_null(-1).to_numpy()


def _head_counts(rows: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(rows + 1, minlength=size + 1)[1:]
