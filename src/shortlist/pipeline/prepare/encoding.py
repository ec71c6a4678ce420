"""Keeps `encoded_events` and `item_codes` in step with `interactions`, a batch at a time.

The last commit of each write has a note of the version of `interactions` that it stands for. So after a crash each
table catches up by itself. The dictionaries come first, and a new dictionary has all the events encoded again.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from operator import methodcaller
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.events import UNTYPED
from shortlist.pipeline.prepare.dictionaries import updated_dictionary
from shortlist.pipeline.prepare.encoded_events import EncodedEvents
from shortlist.pipeline.prepare.identities import write_identities
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs import encode
from shortlist.spark_jobs.event_types import distinct_types
from shortlist.spark_jobs.repeats import among
from shortlist.storage.schema import ENCODED_EVENTS, EVENT_COLUMNS, NO_TIME, PREFIXES

EVENTS_PER_BUCKET = 4_000_000
"""The most that a bucket holds on average. Beyond it the buckets double, and the table is written again."""
BUCKETS_PER_WRITE = 8
"""Sail holds all the rows of a partitioned write in memory."""
_LAYOUT = ("dictionary", "schema", "buckets")
_NO_ITEMS = pa.schema({"item_id": pa.string(), "code": pa.int32(), "events": pa.int64()}).empty_table()


def encoded_events(work: Workspace) -> EncodedEvents:
    """The table, brought up to date, as it is now."""
    note, lake = write_encoded_events(work), work.lake
    pinned = {table: lake.version(table) for table in ("encoded_events", "identities", "item_codes", "catalogue")}
    return as_noted(work, note, pinned)


def as_noted(work: Workspace, note: dict[str, Any], versions: Mapping[str, int | None]) -> EncodedEvents:
    """The table that a note describes. Its types have today's roles."""
    lake, types = replace(work.lake, pinned=versions), work.settings.events.roles(note["types"])
    return EncodedEvents(lake, note["buckets"], tuple(note["columns"]), note["last_time"], types)


def write_encoded_events(work: Workspace) -> dict[str, Any]:
    """Encode the batches that have changed since the table was last written, and return its note."""
    lake, customers, items = work.lake, write_identities(work), _write_item_codes(work)
    old = lake.note("encoded_events")
    note = items | {"dictionary": customers["dictionary"] + items["dictionary"], "schema": ENCODED_EVENTS.names}
    needed = min(1 << (ceil(items["events"] / EVENTS_PER_BUCKET) - 1).bit_length(), PREFIXES)
    note |= {"buckets": max(needed, old.get("buckets", 1)), "item_codes": lake.version("item_codes")}
    if all(old.get(key) == note[key] for key in ("interactions", *_LAYOUT)):
        return old
    same_layout = all(old.get(key) == note[key] for key in _LAYOUT)
    changes = lake.changes("interactions", old["interactions"]) if same_layout else None
    if changes and not changes.batches:  # upkeep has added a version
        lake.retain("encoded_events", work.settings.automation.retention_days, note)
        return note
    in_steps = not (changes or work.settings.spark) and note["buckets"] > BUCKETS_PER_WRITE
    if in_steps or not same_layout:
        lake.drop("encoded_events")
        lake.ensure("encoded_events", ENCODED_EVENTS, partition_by="bucket")
    tables = work.tables
    events = tables.read("interactions").where(among(changes.batches)) if changes else tables.read("interactions")
    rows = encode.encode(events, tables.read("identities"), tables.read("item_codes"), note["buckets"])
    if not in_steps:
        batches = changes.batches if changes else None
        tables.write("encoded_events", rows, batches=batches, note=note, partition_by="bucket")
        return note
    for first in reversed(range(0, note["buckets"], BUCKETS_PER_WRITE)):
        some = rows.where(rows["bucket"].between(first, first + BUCKETS_PER_WRITE - 1))
        tables.append("encoded_events", some, note=None if first else note, partition_by="bucket")
    return note


def _write_item_codes(work: Workspace) -> dict[str, Any]:
    """Give new items the next codes. The note says how many events, which columns and types, and the last time."""
    lake, version = work.lake, work.lake.version("interactions")
    if (old := lake.note("item_codes")).get("interactions") == version and "types" in old:
        return old
    changes = lake.changes("interactions", old["interactions"]) if "types" in old else None
    added, events = changes.added if changes else None, work.tables.read("interactions")
    events = events if added is None else events.where(among(added))
    found = encode.item_counts(events).toArrow()
    types = {UNTYPED} if len(found) else set()
    if pc.sum(found["type"]).as_py():
        types = {row["event_type"] for row in distinct_types(events).collect()}
    known, by_id = lake.get("item_codes") if old else _NO_ITEMS, methodcaller("sort_by", "item_id")
    table, next_code = updated_dictionary(known, found, old.get("next_code", 0), by_id, adding=added is not None)
    columns, last_time = ([], NO_TIME) if added is None else (old["columns"], old["last_time"])
    note = {
        "interactions": version,
        "dictionary": old.get("dictionary", uuid4().hex),
        "next_code": next_code,
        "events": int(table["events"].to_numpy().sum()),
        "columns": [c.key for c in EVENT_COLUMNS if c.key in columns or pc.sum(found[c.key]).as_py()],
        "types": sorted(types.union([] if added is None else old["types"])),
        "last_time": int(found["last_time"].fill_null(NO_TIME).to_numpy().max(initial=last_time)),
    }
    lake.put("item_codes", by_id(table), note=note)
    return note
