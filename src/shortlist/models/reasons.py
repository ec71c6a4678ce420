"""Puts into words why an item is on a list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.models.dataset import Dataset


def verb_for(data: Dataset) -> str:
    """The most telling word that is true of every pair."""
    if data.amount is not None and (data.rating is None or (data.amount > 0).all()):
        return "bought"
    return "rated" if data.rating is not None and not np.isnan(data.rating).any() else "chose"


def because(data: Dataset) -> pa.Array:
    """For each item, the sentence that gives it as the reason: by its title, or else its id."""
    names = data.item_ids.cast(pa.string())
    if data.catalogue is not None and "title" in data.catalogue.column_names:
        titles = pc.utf8_trim_whitespace(data.catalogue["title"].cast(pa.string())).combine_chunks()
        names = pc.if_else(pc.not_equal(titles, "").fill_null(False), titles, names)
    return pc.binary_join_element_wise(f"Because you {verb_for(data)}", names, " ")
