"""The `profile` and `item_profile` tables: counts of the loaded target events."""

from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.config.events import ROLES, Role, Roles
from shortlist.models.events import Events, count_codes, followed_by_others
from shortlist.pipeline.prepare.changes import MOST_CUSTOMERS, changes_since
from shortlist.pipeline.prepare.encoding import encoded_events
from shortlist.pipeline.prepare.events import shared_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.train.placement import placement
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs.event_types import is_target
from shortlist.spark_jobs.joins import counted

FEWEST_EVENTS_TO_UPDATE = 2_000_000
"""Fewer are counted again more quickly than the changes are found."""


def write_profile(work: Workspace) -> dict[str, Any]:
    """One row of counts: rows, users, items, sparsity, and rows per user and per item."""
    by_user, by_item = identities(work)["events"].to_numpy(), item_profile(work)
    loaded, types = int(by_user.sum()), profiled_types(work)
    if types:
        by_user = counted(work.tables.read("encoded_events").where(is_target(types)), "user").toArrow()["n"].to_numpy()
    rows = {"user": by_user[by_user > 0], "item": by_item["n"].to_numpy()}
    users, items, pairs = len(rows["user"]), len(rows["item"]), int(by_item["customers"].to_numpy().sum())
    profile: dict[str, Any] = {"rows": int(by_user.sum()), "users": users, "items": items, "pairs": pairs}
    profile["sparsity"] = 1 - pairs / users / items
    for side, counts in rows.items():
        profile |= {f"{measure}_per_{side}": getattr(counts, measure)().item() for measure in ("min", "mean", "max")}
    if types:
        profile["other_events"] = loaded - profile["rows"]
        roles = (f"{role}: {', '.join(names)}" for role in ROLES if (names := _with_role(types, role)))
        log.info("Types of event (%s). %s events are not targets", "; ".join(roles), f"{profile['other_events']:,}")
    work.lake.put("profile", pa.Table.from_pylist([profile]))
    log.info("{rows:,} interactions, {users:,} users, {items:,} items, {sparsity:.2%} sparse".format(**profile))
    return profile


def item_profile(work: Workspace) -> pa.Table:
    """For each item with target events, their rows (`n`) and its distinct `customers`."""
    old, version, named = work.lake.note("item_profile"), work.lake.version("interactions"), work.settings.events.named
    same_roles = old.get("named", {}) == named
    if not (same_roles and old.get("interactions") == version):
        updated = _updated_counts(work, old.get("interactions")) if same_roles else None
        item_ids, (n, customers) = updated or _all_counts(work)
        note = {"interactions": version, "named": named, "types": encoded_events(work).types}
        table = pa.table({"item_id": item_ids, "n": n, "customers": customers})
        work.lake.put("item_profile", table.filter(n > 0).sort_by("item_id"), note=note)
    return work.lake.get("item_profile")


def profiled_types(work: Workspace) -> Roles:
    """The types and roles by which `item_profile` was counted."""
    return dict(work.lake.note("item_profile").get("types", {}))


def _with_role(types: Roles, role: Role) -> list[str]:
    return [name or "no type" for name in types if types[name] == role]


def _all_counts(work: Workspace) -> tuple[pa.Array, np.ndarray]:
    events = shared_events(work)
    return events.item_ids, events.buckets.map(_count_by_item).sum()


def _updated_counts(work: Workspace, version: int | None) -> tuple[pa.Array, np.ndarray] | None:
    """The stored counts, corrected by those of the customers whose events have changed, if these are few."""
    if version is None or work.lake.rows("interactions") < FEWEST_EVENTS_TO_UPDATE:
        return None
    if not (changes := changes_since(work, version)) or len(changes.codes) > MOST_CUSTOMERS * len(identities(work)):
        return None
    old = work.lake.get("item_profile")
    item_ids = followed_by_others(old["item_id"].combine_chunks(), changes.now.item_ids)
    counts = changes.difference(placement(work).backend, _count_by_item, item_ids)
    counts[:, : len(old)] += [old["n"].to_numpy(), old["customers"].to_numpy()]
    return item_ids, counts


def _count_by_item(events: Events) -> np.ndarray:
    """Each item's events and customers. The events of one customer and item stand together."""
    events = events.targets()
    user, item = events.user, events.item
    repeats = item[1:][(item[1:] == item[:-1]) & (user[1:] == user[:-1])]
    rows = count_codes(item, events.n_items)
    return np.stack([rows, rows - count_codes(repeats, events.n_items)])
