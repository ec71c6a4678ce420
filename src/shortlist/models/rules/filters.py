"""Narrows the rules for one call."""

import numpy as np
import pyarrow.compute as pc

from shortlist.config.rules import VARIETY_PLACES, RulesSettings
from shortlist.errors import InputError, suggest
from shortlist.models.dataset import Dataset
from shortlist.models.events import encode, sorted_ids
from shortlist.models.ids import Ids, as_text
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.item_columns import item_categories


def filtered_rules(
    rules: Rules | None, data: Dataset, items: Ids | None, categories: Ids | None, without: Ids | None
) -> Rules:
    """The rules, with only those items allowed that pass every filter given. Ids of no known item are ignored."""
    kept = np.ones(data.n_items, bool)
    if items is not None:
        kept &= encode(data.item_ids, sorted_ids(as_text(items))) >= 0
    if without is not None:
        kept &= encode(data.item_ids, sorted_ids(as_text(without))) < 0
    if categories is not None:
        own, wanted = item_categories(data.catalogue, "A filter by category"), sorted_ids(as_text(categories))
        if unknown := wanted.filter(encode(wanted, known := pc.unique(own.drop_null())) < 0).to_pylist():
            hint = suggest(unknown[0], sorted(known.to_pylist()))
            raise InputError(f"No item is in the category '{unknown[0]}'. {hint[:200]}")
        kept &= encode(own, wanted) >= 0
    rules = rules or Rules.build(RulesSettings(max_alike=VARIETY_PLACES), data.item_ids, None)
    return rules.only(data.item_ids.filter(kept))
