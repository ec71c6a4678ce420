"""What the loaded data looks like. It is counted on the coded events, where each pair's events stand together."""

from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.models.events import Events, count_codes
from shortlist.pipeline.prepare.events import shared_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.workspace import Workspace, log


def write_profile(work: Workspace) -> dict[str, Any]:
    """One row of counts: rows, users, items, sparsity, and rows per user and per item."""
    by_user, by_item = identities(work)["events"].to_numpy(), item_profile(work)
    rows = {"user": by_user[by_user > 0], "item": by_item["n"].to_numpy()}
    users, items, pairs = len(rows["user"]), len(rows["item"]), int(by_item["customers"].to_numpy().sum())
    profile: dict[str, Any] = {"rows": int(by_user.sum()), "users": users, "items": items, "pairs": pairs}
    profile["sparsity"] = 1 - pairs / users / items
    for side, counts in rows.items():
        profile |= {f"{measure}_per_{side}": getattr(counts, measure)().item() for measure in ("min", "mean", "max")}
    work.lake.put("profile", pa.Table.from_pylist([profile]))
    log.info("{rows:,} interactions, {users:,} users, {items:,} items, {sparsity:.2%} sparse".format(**profile))
    return profile


def item_profile(work: Workspace) -> pa.Table:
    """For each item with events, its rows (`n`) and its distinct `customers`."""
    if work.lake.note("item_profile") != (note := {"interactions": work.lake.version("interactions")}):
        events = shared_events(work)
        n, customers = events.buckets.map(_count_by_item).sum()
        table = pa.table({"item_id": events.item_ids, "n": n, "customers": customers})
        work.lake.put("item_profile", table.filter(n > 0), note=note)
    return work.lake.get("item_profile")


def _count_by_item(events: Events) -> np.ndarray:
    user, item = events.user, events.item
    repeats = item[1:][(item[1:] == item[:-1]) & (user[1:] == user[:-1])]
    rows = count_codes(item, events.n_items)
    return np.stack([rows, rows - count_codes(repeats, events.n_items)])
