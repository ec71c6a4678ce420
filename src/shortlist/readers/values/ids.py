"""Ids: text as it was written, less the space around it and the `.0` of a numeric column."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import NO_TEXT, bytes_of, to_mask, trimmed

SEPARATOR = " | "
_NEVER_IDS = [r"\N", "#N/A"]
# What databases and programs write for a missing value. A person could be called NA.
NULL_WORDS = ("NULL", "null", "Null", "NaN", "nan", "None", "none", "<NA>")
NA_WORDS = ("NA", "na", "N/A", "n/a")
_NUMERIC = r"(?i)^(-?\d+([.,]\d+)?(e\+\d+)?|na|<na>|n/a|nan|null|none|\\N|#N/A)$"
_ZERO_FRACTION = r"^(-?\d+)[.,]00?$"
_ROUNDED = r"^\d([.,]\d+)?[eE]\+\d\d$"


def parse_ids(cells: pa.Array, missing: Sequence[str], is_numeric: Callable[[], bool]) -> tuple[pa.Array, np.ndarray]:
    """The ids, null where missing, and which of them have lost digits to rounding.

    `is_numeric` says whether the whole column is; it is only asked if that matters.
    """
    is_padded = pa.types.is_decimal(cells.type) and cells.type.scale not in (0, 1, 2)
    text = _decimals_as_text(cells) if is_padded else trimmed(cells)
    rounded = np.zeros(len(text), bool)
    if pa.types.is_floating(cells.type):
        exact_below = 2.0 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        rounded = np.abs(cells.to_numpy(zero_copy_only=False)) >= exact_below
    content = bytes_of(text)
    if len(content) and content.min() < ord("0"):
        if ((content == ord(".")) | (content == ord(","))).any():
            distinct = text.dictionary_encode()
            whole = pc.replace_substring_regex(distinct.dictionary, _ZERO_FRACTION, r"\1")
            if not whole.equals(distinct.dictionary) and is_numeric():
                text = whole.take(distinct.indices)
        if (content == ord("+")).any():
            rounded |= to_mask(pc.match_substring_regex(text, _ROUNDED))
    if missing or (content == ord("N")).any():
        text = without(text, [*_NEVER_IDS, *missing])
    return text, rounded


def order_ids(cells: pa.Array) -> pa.Array:
    """The ids of orders. No row is bad for its order, and `NULL` and the like mean none."""
    ids = parse_ids(cells, (), lambda: True)[0]
    return without(ids, NULL_WORDS + NA_WORDS) if words_among(ids) else ids


def _decimals_as_text(cells: pa.Array) -> pa.Array:
    """Without the zeros and exponents that only the column's scale gives them."""
    text = cells.cast(pa.string())
    if (tiny := to_mask(pc.match_substring(text, "E"))).any():
        spelt = [f"{value:f}" for value in cells.filter(tiny).to_pylist()]
        text = pc.replace_with_mask(text, tiny, pa.array(spelt))
    return pc.if_else(pc.match_substring(text, "."), pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), "."), text)


def all_numeric(cells: pa.Array, missing: Sequence[str]) -> bool:
    text = trimmed(cells).unique().drop_null()
    return set(text.filter(pc.invert(pc.match_substring_regex(text, _NUMERIC))).to_pylist()) <= set(missing)


def words_among(ids: pa.Array) -> set[str]:
    """Those of the ids that could stand for a missing value."""
    content = bytes_of(ids)
    if not len(content) or content.max() < ord("N"):
        return set()
    return set(ids.filter(pc.is_in(ids, pa.array(NULL_WORDS + NA_WORDS))).unique().to_pylist())


def without(ids: pa.Array, words: Sequence[str]) -> pa.Array:
    return pc.if_else(pc.is_in(ids, pa.array(words)), NO_TEXT, ids)


def join_ids(parts: Sequence[pa.Array]) -> pa.Array:
    """One id from several columns, null only where all are. Different parts never give the same id."""
    if len(parts) == 1:
        return parts[0]
    escaped = [pc.replace_substring(part, "|", "||") for part in parts]
    joined = pc.binary_join_element_wise(*escaped, SEPARATOR, null_handling="replace")
    return pc.if_else(pc.coalesce(*parts).is_valid(), joined, NO_TEXT)
