"""From `interactions` to coded events, and from those to the `splits` table and back."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.distributed.reading import EventTable
from shortlist.errors import InputError
from shortlist.evaluation import PART_NAMES
from shortlist.models.blocks.events import EventBlocks, bare
from shortlist.models.blocks.tasks import Blocks, Held, holding
from shortlist.models.events import Events, encode, sorted_ids
from shortlist.pipeline.prepare.encoded_events import EncodedEvents
from shortlist.pipeline.prepare.encoding import encoded_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.privacy.k_anonymity import traits
from shortlist.pipeline.train.benches import cut
from shortlist.pipeline.train.placement import placement
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.schema import EVENT_VALUES
from shortlist.storage.spark_lake import Parts

type Folds = list[Blocks[np.ndarray]]
_IDS = ("user_id", "item_id")


def read_events(work: Workspace) -> EventBlocks:
    """All the events under real ids, with users coded in the order of their pseudonyms."""
    table, place = encoded_events(work), placement(work)
    if place.blocks == 1:
        return EventBlocks.of(table.with_catalogue(table.read(real_ids=True)))
    parts, users, sizes = zip(*table.divide(place.blocks), strict=True)
    spans, none = list(starmap(slice, pairwise(accumulate(users, initial=0)))), np.empty(0, np.int32)
    frame = Events(table.customers["user_id"].combine_chunks(), table.item_ids, none, none).with_gaps(table.columns)
    blocks = Blocks(place.runner, place.runner.map(partial(holding, _read_part), parts), spans)
    return EventBlocks(table.with_catalogue(frame), blocks, sizes)


def _read_part(part: EncodedEvents) -> Events:
    return bare(part.read())


def shared_events(work: Workspace) -> EventBlocks:
    """As `read_events`, but read once for all the stages up to the splits."""
    versions = tuple(work.lake.version(table) for table in ("interactions", "users", "catalogue"))
    return work.keep("events", versions, lambda: read_events(work))


def pseudonymous(work: Workspace, events: EventBlocks) -> EventBlocks:
    """Events as models may see them: pseudonyms for ids, and attributes only as shares within anonymous groups."""
    people = identities(work)
    customers = people["customer"].chunk(0).take(encode(events.frame.user_ids, people["user_id"].chunk(0)))
    return _with_traits(work, replace(events, frame=replace(events.frame, user_ids=customers)))


def write_splits(work: Workspace) -> dict[str, Any]:
    """Hold data out, and store every event under its pseudonym with the part that it is in."""
    lake = work.lake
    work.drop("splits", "bench", "everything")
    events = shared_events(work)
    work.drop("events")
    spec, folds = cut(events, work.settings)  # by the real ids, so that the parts do not depend on the secret
    events = pseudonymous(work, events)
    counts = dict(zip(PART_NAMES, folds[0].total(_count_parts).tolist(), strict=True))
    note = {"split": str(spec), "folds": len(folds), "interactions": lake.version("interactions"), **counts}
    note["recipe"] = current_recipe(work)
    columns = [np.cumsum([0, *events.sizes[:-1]]), *(fold.held for fold in folds)]
    if len(events.blocks) == 1:
        lake.put("splits", events.each(_rows, *columns)[0], note=note)
    else:
        with work.tables.parts() as parts:
            events.each(partial(_stage_rows, parts), range(len(events.blocks)), *columns)
            work.tables.write("splits", work.tables.read_parts(parts), note=note)
    work.keep("splits", lake.version("splits"), lambda: (events, folds))
    log.info(
        "Split '{split}': {train:,} events to train on, {validation:,} to choose by, {test:,} to test".format(**note)
    )
    return note


def read_splits(work: Workspace) -> tuple[EventBlocks, Folds]:
    """The pseudonymous events and their folds."""
    if not work.lake.exists("splits"):
        raise InputError("There are no splits yet. Materialise `splits` first, or use `shortlist run`.")

    def read() -> tuple[EventBlocks, Folds]:
        parts = [_part_column(fold) for fold in range(work.lake.note("splits")["folds"])]
        values = [name for name in EVENT_VALUES if name not in _IDS]
        table = EventTable(work.lake, "splits", "customer", values, ("position",), parts, PART_NAMES)
        if placement(work).blocks == 1:
            events, folds = _read(work, table)
        else:
            counts = work.tables.read("splits").groupBy("customer").count().toArrow().sort_by("customer")
            events, folds = _read(work, table, sorted_ids(counts["customer"]), counts["count"].to_numpy())
        return _with_traits(work, events), folds

    return work.keep("splits", work.lake.version("splits"), read)


def _read(
    work: Workspace, table: EventTable, user_ids: pa.Array | None = None, per_user: np.ndarray | None = None
) -> tuple[EventBlocks, Folds]:
    place, catalogue = placement(work), work.lake.get("catalogue") if work.lake.rows("catalogue") else None
    if place.blocks == 1 or per_user is None:
        return table.read_whole(user_ids, catalogue)
    items = work.tables.read(table.name).select("item_id").distinct().toArrow()["item_id"]
    item_ids = sorted_ids(items, *([] if catalogue is None else [catalogue["item_id"]]))
    events, folds = table.deal(place.runner, user_ids, item_ids, per_user, place.blocks)
    return replace(events, frame=events.frame.with_details(catalogue)), folds


def _count_parts(fold: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(fold == part) for part in range(len(PART_NAMES))])


def _rows(events: Events, first: int, *folds: Held[np.ndarray]) -> pa.Table:
    table = events.to_arrow().rename_columns({"user_id": "customer"})
    table = table.append_column("position", pa.array(np.arange(first, first + len(events))))
    for number, fold in enumerate(folds):
        table = table.append_column(
            _part_column(number), pa.DictionaryArray.from_arrays(fold.get(), pa.array(PART_NAMES))
        )
    return table


def _stage_rows(parts: Parts, events: Events, number: int, first: int, *folds: Held[np.ndarray]) -> None:
    parts.write(number, _rows(events, first, *folds))


def _part_column(fold: int) -> str:
    return f"part_{fold + 1}" if fold else "part"


def groups_of(work: Workspace, customers: pa.Array) -> np.ndarray:
    """Each pseudonym's anonymous group, or -1."""
    members = work.lake.get("customer_groups")
    return np.append(members["group_id"].to_numpy(), -1)[encode(customers, members["customer"].combine_chunks())]


def _with_traits(work: Workspace, events: EventBlocks) -> EventBlocks:
    if not work.lake.rows("anonymous_groups"):
        return events
    groups = groups_of(work, events.frame.user_ids)
    return replace(events, frame=replace(events.frame, traits=traits(work.lake.get("anonymous_groups"), groups)))
