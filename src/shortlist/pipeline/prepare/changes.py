"""Finds whose events have changed since an earlier version of `interactions`, and by how much counts have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from shortlist.models.buckets import Backend, Buckets
from shortlist.models.events import Events
from shortlist.pipeline.prepare.encoded_events import EncodedEvents
from shortlist.pipeline.prepare.encoding import as_noted, encoded_events
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.changes import with_other_events
from shortlist.spark_jobs.repeats import among

MOST_CUSTOMERS = 0.5
"""When a change concerns more than this share, starting afresh is quicker than picking them out."""

type Count = Callable[[Events], np.ndarray]


@dataclass(frozen=True)
class EventChanges:
    """The customers whose events have changed, and the table before and after."""

    codes: np.ndarray
    """As in `identities`, which no longer has those who have left."""
    earlier: EncodedEvents
    now: EncodedEvents

    def difference(self, backend: Backend, count: Count, item_ids: pa.Array) -> np.ndarray:
        """By how much a count that adds up over customers has changed. `item_ids` cover both versions."""
        then, now = (table.only(self.codes).stored_buckets() for table in (self.earlier, self.now))
        tasks = [partial(_difference, count, item_ids, *pair) for pair in zip(then, now, strict=True)]
        return Buckets(backend, tasks, [slice(0, 0)] * len(tasks)).sum()


def changes_since(work: Workspace, version: int | None) -> EventChanges | None:
    """None if upkeep has removed that version, or if the events have since been encoded anew or changed types."""
    lake, now = work.lake, encoded_events(work)
    noted = ((at, note) for at, note in lake.notes("encoded_events") if note["interactions"] == version)
    if version is None or not (found := next(noted, None)) or not (changes := lake.changes("interactions", version)):
        return None
    at, note = found
    pinned = {"encoded_events": at, "item_codes": note["item_codes"]}
    same_types = note["types"] == lake.note("encoded_events")["types"]
    if not (same_types and all(lake.has_version(table, number) for table, number in pinned.items())):
        return None
    earlier = as_noted(work, note, pinned)
    if not changes.batches:
        return EventChanges(np.empty(0, np.int32), earlier, now)
    rows, before = (work.tables.read("encoded_events", one).where(among(changes.batches)) for one in (None, at))
    return EventChanges(collect_codes(with_other_events(rows, None if changes.added else before)), earlier, now)


def collect_codes(users: DataFrame) -> np.ndarray:
    """The result of a job of `spark_jobs.changes`."""
    return np.sort(users.toArrow()["user"].to_numpy())


def _difference(count: Count, item_ids: pa.Array, earlier: EncodedEvents, now: EncodedEvents) -> np.ndarray:
    return count(now.read_codes(item_ids)) - count(earlier.read_codes(item_ids))
