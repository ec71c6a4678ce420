"""Splits the events into training, validation and test parts, writes the `splits` table, and reads it back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.events import Roles
from shortlist.errors import InputError
from shortlist.evaluation import PART_NAMES
from shortlist.models.buckets import Buckets, even_spans
from shortlist.models.events import Events, encode, sorted_ids
from shortlist.pipeline.prepare.events import pseudonymous, shared_events, with_customers
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.train.benches import split_events
from shortlist.pipeline.train.placement import placement
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.lake import Lake
from shortlist.storage.schema import EVENT_COLUMNS, EventColumn
from shortlist.storage.spark_lake import Parts

type Folds = list[Buckets[np.ndarray]]


def write_splits(work: Workspace) -> dict[str, Any]:
    """Hold data out, and store every event under its pseudonym with the part that it is in."""
    lake = work.lake
    work.drop("splits", "bench", "everything")
    events = shared_events(work)
    work.drop("events")
    # By the real ids, so that the parts do not depend on the secret.
    spec, folds = split_events(events, work.settings, work.base)
    starts = list(accumulate(events.bucket_sizes[:-1], initial=0))
    events = pseudonymous(work, events)
    counts = dict(zip(PART_NAMES, folds[0].map(_count_parts, events.buckets).sum().tolist(), strict=True))
    note = {"split": str(spec), "folds": len(folds), "interactions": lake.version("interactions"), **counts}
    note |= {"recipe": current_recipe(work)} | ({"types": events.types} if events.types else {})
    rows = events.buckets.map(_rows, starts, *folds)
    if events.stored is None:
        lake.put("splits", rows[0], note=note)
    else:
        with work.tables.parts() as parts:
            rows.collect(partial(_stage_rows, parts), starts)
            work.tables.write("splits", work.tables.read_parts(parts), note=note)
    work.keep("splits", lake.version("splits"), lambda: (events, folds))
    log.info(
        "Split '{split}': {train:,} events to train on, {validation:,} to choose by, {test:,} to test".format(**note)
    )
    return note


def read_splits(work: Workspace) -> tuple[Events, Folds]:
    """The pseudonymous events and their folds."""
    if not work.lake.exists("splits"):
        raise InputError("There are no splits yet. Materialise `splits` first, or use `shortlist run`.")
    return work.keep("splits", work.lake.version("splits"), lambda: _read_splits(work))


def _read_splits(work: Workspace) -> tuple[Events, Folds]:
    lake, place = work.lake, placement(work)
    catalogue = lake.get("catalogue") if lake.rows("catalogue") else None
    types = lake.note("splits").get("types", {})
    if place.backend.in_memory:
        ranges = [_SplitRows(lake, 0, lake.rows("splits"))]
        events = Events.from_arrow(ranges[0].events_table(), catalogue=catalogue, types=types)
    else:
        table = work.tables.read("splits")
        per_user = table.groupBy("customer").count().toArrow().sort_by("customer")["count"].to_numpy()
        ends = np.append(0, np.cumsum(per_user))
        ranges = [_SplitRows(lake, int(ends[s.start]), int(ends[s.stop])) for s in even_spans(per_user, place.buckets)]
        items = table.select("item_id").distinct().toArrow()["item_id"]
        item_ids = sorted_ids(items, *([] if catalogue is None else [catalogue["item_id"]]))
        filled = table.selectExpr(*(f"count(`{column.name}`)" for column in _declared(lake))).collect()[0]
        columns = [column.key for column, count in zip(_declared(lake), filled, strict=True) if count]
        tasks = [partial(rows.events, item_ids, columns, types) for rows in ranges]
        events = Events.from_buckets(place.backend, tasks, item_ids, columns).with_details(catalogue)
    names = [_part_column(fold) for fold in range(lake.note("splits")["folds"])]
    folds = Buckets(place.backend, [partial(rows.folds, names) for rows in ranges], events.buckets.spans).cache()
    return with_customers(work, events, events.user_ids), [folds.map(itemgetter(fold)) for fold in range(len(names))]


@dataclass(frozen=True)
class _SplitRows:
    """A range of positions in `splits`, whose order is that of `Events`."""

    lake: Lake
    start: int
    stop: int

    def events_table(self) -> pa.Table:
        rows = self._read(["customer", "item_id"], [column.name for column in _declared(self.lake)])
        return rows.rename_columns({"customer": "user_id"})

    def events(self, item_ids: pa.Array, columns: Collection[str], types: Roles) -> Events:
        return Events.from_arrow(self.events_table(), item_ids=item_ids, types=types).with_gaps(columns)

    def folds(self, names: Sequence[str]) -> list[np.ndarray]:
        return [encode(parts, pa.array(PART_NAMES)).astype(np.int8) for parts in self._read(names, []).columns]

    def _read(self, texts: Sequence[str], values: Sequence[str]) -> pa.Table:
        """In large batches, since each has dictionaries of its own to build and look up."""
        wanted = (pc.field("position") >= self.start) & (pc.field("position") < self.stop)
        table = self.lake.dataset("splits", as_dictionary=texts)
        rows = table.to_table(columns=[*texts, *values, "position"], filter=wanted, batch_size=1 << 20)
        positions, rows = rows["position"].to_numpy(), rows.drop_columns("position")
        if (positions[1:] > positions[:-1]).all():
            return rows
        return rows.unify_dictionaries().take(np.argsort(positions, kind="stable"))


def _declared(lake: Lake) -> list[EventColumn]:
    names = lake.dataset("splits").schema.names
    return [column for column in EVENT_COLUMNS if column.name in names]


def _count_parts(fold: np.ndarray, events: Events) -> np.ndarray:
    fold = fold[events.is_target]
    return np.array([np.count_nonzero(fold == part) for part in range(len(PART_NAMES))])


def _rows(events: Events, first: int, *folds: np.ndarray) -> pa.Table:
    table = events.to_arrow().rename_columns({"user_id": "customer"})
    table = table.append_column("position", pa.array(np.arange(first, first + len(events))))
    for number, fold in enumerate(folds):
        table = table.append_column(_part_column(number), pa.DictionaryArray.from_arrays(fold, pa.array(PART_NAMES)))
    return table


def _stage_rows(parts: Parts, rows: pa.Table, first: int) -> None:
    parts.write(first, rows)


def _part_column(fold: int) -> str:
    return f"part_{fold + 1}" if fold else "part"
