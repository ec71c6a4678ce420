"""Suggests the items that may be charges or adjustments, and not products."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CHARGES = (
    "postage|shipping|carriage|freight|delivery|handling|surcharges?|charges?|fees?|commission|discounts?|coupons?"
    "|vouchers?|gift ?cards?|refunds?|adjust(ment)?s?|rounding|deposit|tax|vat|tips?|gratuity|donation|samples?"
    "|manual|misc(ellaneous)?|carrier bags?"
)
_WORDS_BESIDE = 1  # so that "Bank charges" is one, and "Kiki's Delivery Service" is not
_USUAL, _FEWEST_FOR_USUAL = 0.95, 40
_MOST_SUGGESTED = 15


def likely_non_products(sold: pa.Table, catalogue: pa.Table, declared: Collection[str]) -> list[dict[str, Any]]:
    """`item_id, title, customers, signs` for the items of `item_profile` that have a sign, the plainest first."""
    ids = sold["item_id"].combine_chunks()
    titles = catalogue["title"].take(pc.index_in(ids, catalogue["item_id"].combine_chunks())).combine_chunks()
    signs = {
        "named like a charge": _names_a_charge(pc.coalesce(titles, ids)),
        "an id unlike the others": _is_exception(ids, r"\d") | _is_exception(ids, r"^\d"),
    }
    count, customers = np.sum([*signs.values()], axis=0), sold["customers"].to_numpy()
    found = np.flatnonzero((count > 0) & ~np.asarray(pc.is_in(ids, pa.array(declared, pa.string()))))
    return [
        {
            "item_id": ids[row].as_py(),
            "title": titles[row].as_py(),
            "customers": int(customers[row]),
            "signs": [sign for sign, items in signs.items() if items[row]],
        }
        for row in found[np.lexsort((-customers[found], -count[found]))][:_MOST_SUGGESTED]
    ]


def _names_a_charge(names: pa.Array) -> np.ndarray:
    text = pc.utf8_lower(pc.replace_substring(names, "_", " "))
    others = pc.replace_substring_regex(text, rf"\b({_CHARGES})\b", "")
    is_short = pc.less_equal(pc.count_substring_regex(others, r"\pL{2,}"), _WORDS_BESIDE)
    return np.asarray(pc.and_(pc.not_equal(text, others), is_short))


def _is_exception(ids: pa.Array, pattern: str) -> np.ndarray:
    """A mask of the ids that lack a pattern which nearly all have."""
    has_it = np.asarray(pc.match_substring_regex(ids, pattern))
    return np.asarray(~has_it & (len(ids) >= _FEWEST_FOR_USUAL and has_it.mean() >= _USUAL))
