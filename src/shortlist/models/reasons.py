"""Puts into words why an item is on a list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.events import UNTYPED, USUAL_TYPES
from shortlist.models.dataset import Dataset

_CHOSE, _SHOWED_INTEREST = "chose {}", "showed interest in {}"


def because(data: Dataset) -> pa.Array:
    """For each item, the sentence that gives it as the reason: by its title, or else its id."""
    return _sentences(_deed(data), _names(data))


def had_before(data: Dataset) -> str:
    """The reason for an item that the customer has had."""
    return f"You {_deed(data).format('this')} before"


def with_signal_reasons(
    reasons: pa.Array, data: Dataset, users: np.ndarray, items: np.ndarray, causes: np.ndarray
) -> pa.Array:
    """Some rows' reasons, reworded where the cause is an item that the user has viewed or the like, and not chosen."""
    if data.signals is None or not len(rows := np.flatnonzero(causes >= 0)):
        return reasons
    distinct, owner = np.unique(users[rows], return_inverse=True)
    signals, cause = data.signals.of_users(distinct), causes[rows]
    is_open = (cause == items[rows]) | (data.counts[users[rows], cause] == 0)
    for name in dict.fromkeys([*USUAL_TYPES, *data.types]):
        if data.types.get(name) == "signals":
            is_own = is_open & (signals.of_type(name).pairs()[owner, cause] > 0)
            deed = USUAL_TYPES[name].deed if name in USUAL_TYPES else ""
            mask = np.zeros(len(reasons), bool)
            mask[rows[is_own]] = True
            sentences = _sentences(deed or _SHOWED_INTEREST, _names(data, cause[is_own]))
            reasons, is_open = pc.replace_with_mask(reasons, mask, sentences), is_open & ~is_own
    return reasons


def _deed(data: Dataset) -> str:
    """The most telling words that are true of every pair."""
    by_values = _CHOSE
    if data.amount is not None and (data.rating is None or (data.amount > 0).all()):
        by_values = "bought {}"
    elif data.rating is not None and not np.isnan(data.rating).any():
        by_values = "rated {}"
    targets = [name for name, role in data.types.items() if role == "target" and name != "refund"]
    deeds = {by_values if name == UNTYPED else name in USUAL_TYPES and USUAL_TYPES[name].deed for name in targets}
    return by_values if not deeds else (len(deeds) == 1 and deeds.pop()) or _CHOSE


def _names(data: Dataset, items: np.ndarray | None = None) -> pa.Array:
    names = (data.item_ids if items is None else data.item_ids.take(items)).cast(pa.string())
    if data.catalogue is None or "title" not in data.catalogue.column_names:
        return names
    titles = data.catalogue["title"] if items is None else data.catalogue["title"].take(items)
    titles = pc.utf8_trim_whitespace(titles.cast(pa.string())).combine_chunks()
    return pc.if_else(pc.not_equal(titles, "").fill_null(False), titles, names)


def _sentences(deed: str, names: pa.Array) -> pa.Array:
    start, end = f"Because you {deed}".split("{}")
    return pc.binary_join_element_wise(start, names, end, "")
