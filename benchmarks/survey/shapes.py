"""Generated data of unusual shapes, with every column that some model needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.data import FULL, Size, generate
from shortlist.models.events import Events

SHAPES: dict[str, Callable[[int], Size]] = {
    "usual": FULL.with_rows,
    "many-users": lambda rows: replace(FULL.with_rows(rows), users=rows // 3),
    "long-histories": lambda rows: Size(rows, max(10, round(rows**0.5 / 5)), round(50 * rows**0.5)),
    "many-items": lambda rows: Size(rows, rows // 30, 500_000),
    "long-ids": FULL.with_rows,
}

_ID_PREFIX = "urn:example:département/" * 6
_START, _YEAR = 19_723 * 86_400, 365 * 86_400
_WORDS, _CATEGORIES, _TOWNS = 5000, 40, 100


@lru_cache(maxsize=2)
def shaped(shape: str, rows: int) -> Events:
    """The benchmarks' ratings, with times, amounts and descriptions that are mere noise."""
    events, random = generate(SHAPES[shape](rows)).train, np.random.default_rng(0)
    if shape == "long-ids":
        user_ids, item_ids = (
            pc.binary_join_element_wise(_ID_PREFIX, ids, "") for ids in (events.user_ids, events.item_ids)
        )
        events = replace(events, user_ids=user_ids, item_ids=item_ids)

    def labels(prefix: str, kinds: int) -> pa.Array:
        return pc.binary_join_element_wise(prefix, random.integers(kinds, size=events.n_items).astype(str), "")

    catalogue = {
        "item_id": events.item_ids,
        "title": pc.binary_join_element_wise(labels("word", _WORDS), labels("word", _WORDS), " "),
        "category": labels("kind", _CATEGORIES),
        "postcode": pc.binary_join_element_wise(labels("T", _TOWNS), "1AA", " "),
    }
    amount, seconds = random.lognormal(3, 0.7, len(events)).round(2), random.integers(_YEAR, size=len(events))
    table = replace(events, amount=amount, time=(_START + seconds) * 1_000_000).to_arrow()
    return Events.from_arrow(table, user_ids=events.user_ids, item_ids=events.item_ids, catalogue=pa.table(catalogue))
