"""Events as arrays of integer codes: the form in which splits and models take their input."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from operator import methodcaller
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from shortlist.config.events import EventSettings, Roles
from shortlist.models.buckets import Backend, Buckets, Task
from shortlist.models.event_columns import code_types, numbered_per_user, to_arrow, to_numpy, types_in, with_role
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.pairs import sort_pairs_by_time
from shortlist.storage.schema import EVENT_COLUMNS, NO_TIME

__all__ = ["NO_TIME", "Events", "count_codes", "encode", "followed_by_others", "sorted_by_code", "sorted_ids"]

_FEW_VALUES = 4
_MOST_KEPT, _FEWEST_ITEMS_TO_THIN = 0.8, 1000


@dataclass(frozen=True)
class Events:
    """One entry per event, ordered by user, item, time and then arrival.

    `schema.EVENT_COLUMNS` declares the values that an event may have. One that no event has is None, or is not in
    `columns`; a single gap is NaN, `NO_TIME` or -1. `columns["order"]` numbers each user's orders from 0.

    Where events have types, some may be signals, such as views. `targets` gives the others.

    Events that are too many for memory are `stored` in buckets of users. The arrays here are then empty, and are read
    through `buckets`. Code that does so works on events of any size.
    """

    user_ids: pa.Array
    """The id behind each user code."""
    item_ids: pa.Array
    """The id behind each item code. It may name items that no event does."""
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None = None
    amount: np.ndarray | None = None
    """Negative for a refund."""
    time: np.ndarray | None = None
    """Microseconds since 1970, UTC."""
    catalogue: pa.Table | None = None
    """One row per item code: `listed` (it is in the item table), `title`, `category`, `postcode`, `tags`, and
    the item table's other columns in the map `attributes`."""
    traits: csr_array | None = None
    """One row per user code: for each attribute, the shares of its values in the user's anonymous group."""
    others: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The declared columns that have no attribute above."""
    stored: Buckets[Events] | None = None
    """Each bucket's events, user ids and traits."""
    types: Roles = field(default_factory=dict)
    """The name and the role behind each code of `columns["type"]`."""

    @classmethod
    def from_arrow(
        cls,
        table: pa.Table,
        *,
        user_ids: pa.Array | None = None,
        item_ids: pa.Array | None = None,
        catalogue: pa.Table | None = None,
        types: Roles | None = None,
    ) -> Self:
        """Code a table of `user_id`, `item_id` and, where present, the declared columns.

        Rows come in order of arrival. Ids are coded in text order unless `user_ids` or `item_ids`
        gives the order, which must then name every id in the table. `catalogue` is keyed by `item_id`.
        Types have their usual roles unless `types` gives others, and the events of ignored ones are left out.
        """
        if user_ids is None:
            user_ids = sorted_ids(table["user_id"])
        if item_ids is None:
            item_ids = sorted_ids(table["item_id"], *([] if catalogue is None else [catalogue["item_id"]]))
        user, item = encode(table["user_id"], user_ids), encode(table["item_id"], item_ids)
        if len(user) and min(user.min(), item.min()) < 0:
            raise ValueError("the table holds an id that the given ids lack")
        types = EventSettings().roles(types_in(table)) if types is None else types
        return cls.from_codes(user, item, table, user_ids, item_ids, types).with_details(catalogue)

    @classmethod
    def from_codes(
        cls, user: np.ndarray, item: np.ndarray, values: pa.Table, user_ids: pa.Array, item_ids: pa.Array, types: Roles
    ) -> Self:
        """As `from_arrow`, for ids that are coded already."""
        filled = [c for c in EVENT_COLUMNS if c.name in values.column_names and values[c.name].null_count < len(values)]
        columns = {c.key: to_numpy(values[c.name], c) for c in filled if c.key != "type"}
        if len(columns) < len(filled):
            columns["type"], types = code_types(values["event_type"], types)
        events = cls(user_ids, item_ids, user, item, types=types).with_columns(columns)
        if "type" in columns and "ignore" in types.values():
            events = events.select(~with_role(types, "ignore")[columns["type"]])
        events = events.select(events._order())
        if "order" in columns:
            events = events.with_columns({"order": numbered_per_user(events.user, events.columns["order"])})
        return events

    @classmethod
    def from_buckets(
        cls, backend: Backend, tasks: Sequence[Task[Events]], item_ids: pa.Array, columns: Collection[str]
    ) -> Self:
        """Store the events of successive users, which some tasks read under `item_ids` and with all `columns`."""
        table, summaries = backend.store([partial(_read_bucket, task) for task in tasks])
        ids, types = [users for users, _ in summaries], summaries[0][1]
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, ids), initial=0))]
        stored = Buckets(backend, [table.reader(bucket) for bucket in range(len(tasks))], spans, table)
        codes = np.empty(0, np.int32)
        return replace(
            cls(pa.concat_arrays(ids), item_ids, codes, codes, types=types).with_gaps(columns), stored=stored
        )

    def __len__(self) -> int:
        return len(self.user) if self.stored is None else sum(self.bucket_sizes)

    @property
    def buckets(self) -> Buckets[Events]:
        """The events by ranges of users. Each bucket codes its users from 0, and all have the same item codes."""
        if self.stored is None:
            return Buckets.of(self, self.n_users)
        return self.stored.map(partial(replace, item_ids=self.item_ids, catalogue=self.catalogue))

    @cached_property
    def bucket_sizes(self) -> list[int]:
        return self.buckets.collect(len)

    def gathered(self) -> Self:
        """All the events, in the memory of this process."""
        if self.stored is None:
            return self
        parts, spans = list(self.buckets), self.stored.spans
        user = np.concatenate([part.user + np.int32(span.start) for part, span in zip(parts, spans, strict=True)])
        item = np.concatenate([part.item for part in parts])
        traits = None if parts[0].traits is None else vstack([part.traits for part in parts], format="csr")
        columns = {key: np.concatenate([part.columns[key] for part in parts]) for key in self.columns}
        return replace(self, user=user, item=item, traits=traits, stored=None).with_columns(columns)

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The declared columns that these events have, by key."""
        found = {column.key: vars(self).get(column.key, self.others.get(column.key)) for column in EVENT_COLUMNS}
        return {key: values for key, values in found.items() if values is not None}

    @property
    def has_signals(self) -> bool:
        """Whether any of the types is a signal, good or bad."""
        return "type" in self.others and any(role in ("signals", "negative") for role in self.types.values())

    @property
    def is_target(self) -> np.ndarray:
        """A mask of the events that are not signals."""
        return with_role(self.types, "target")[self.others["type"]] if self.has_signals else np.ones(len(self), bool)

    def targets(self) -> Self:
        """The purchases, ratings or other target events alone."""
        if not self.has_signals:
            return self
        types: Roles = {name: "target" if role == "target" else "ignore" for name, role in self.types.items()}
        if self.stored is None:
            return replace(self.select(self.is_target), types=types)
        return replace(self, stored=self.stored.map(Events.targets), types=types)

    def unrestricted(self) -> Self:
        """These events without the columns that models may not see. Stored buckets are left to the caller."""
        private = {column.key for column in EVENT_COLUMNS if column.restricted}
        return replace(self, others={key: values for key, values in self.others.items() if key not in private})

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> Self:
        """These events with some columns added or replaced."""
        attributes: dict[str, Any] = {key: values for key, values in columns.items() if key in vars(self)}
        others = {key: values for key, values in columns.items() if key not in attributes}
        return replace(self, **attributes, others={**self.others, **others})

    def with_gaps(self, keys: Collection[str]) -> Self:
        """These events with a column of gaps for each of `keys` that they lack, as part of a whole that has it."""
        lacking = [column for column in EVENT_COLUMNS if column.key in keys and column.key not in self.columns]
        return self.with_columns({column.key: np.full(len(self), column.gap) for column in lacking})

    def select(self, rows: np.ndarray | slice) -> Self:
        """The events that a mask or rising positions pick out, under the same codes."""
        assert self.stored is None, "stored events are selected with `where`"
        columns = {key: values[rows] for key, values in self.columns.items()}
        return replace(self, user=self.user[rows], item=self.item[rows]).with_columns(columns)

    def where(self, masks: Buckets[np.ndarray]) -> Self:
        """The events that a mask for each bucket picks out."""
        if self.stored is None:
            return self.select(masks[0])
        return replace(self, stored=self.stored.map(Events.select, masks))

    def recoded(self, item_ids: pa.Array) -> Self:
        """The same events under other item codes, which must cover these."""
        if item_ids.equals(self.item_ids):
            return self
        recode = methodcaller("_with_item_codes", encode(self.item_ids, item_ids), item_ids)
        events = (
            recode(self) if self.stored is None else replace(self, item_ids=item_ids, stored=self.stored.map(recode))
        )
        catalogue = None if self.catalogue is None else self.catalogue.append_column("item_id", self.item_ids)
        return events.with_details(catalogue)

    def chosen_first(self) -> Self:
        """If many items have no target event, give them the last codes, so that they can be left out of training."""
        chosen = self.targets().buckets.map(_events_per_item).sum() > 0
        if not worth_leaving_out(int(np.count_nonzero(chosen)), self.n_items):
            return self
        first = self.item_ids.filter(chosen)
        if self.has_signals:
            first = followed_by_others(first, self.item_ids.filter(self.buckets.map(_events_per_item).sum() > 0))
        return self.recoded(followed_by_others(first, self.item_ids))

    def with_details(self, catalogue: pa.Table | None) -> Self:
        """These events with a catalogue that is keyed by `item_id`."""
        return replace(self, catalogue=None if catalogue is None else _aligned(catalogue, self.item_ids))

    def to_arrow(self) -> pa.Table:
        """The events as a table, with dictionary-encoded ids. It has a type, order or context only if they do."""
        ids = {
            "user_id": pa.DictionaryArray.from_arrays(self.user, self.user_ids),
            "item_id": pa.DictionaryArray.from_arrays(self.item, self.item_ids),
        }
        wanted = [column for column in EVENT_COLUMNS if column.key in vars(self) or column.key in self.others]
        return pa.table(ids | {c.name: to_arrow(self.columns.get(c.key), c, len(self), self.types) for c in wanted})

    def _with_item_codes(self, codes: np.ndarray, item_ids: pa.Array) -> Self:
        events = replace(self, item_ids=item_ids, item=codes[self.item])
        return events.select(events._order())

    def _order(self) -> np.ndarray:
        positions = np.arange(len(self), dtype=np.int32 if len(self) < 2**31 else np.int64)
        order = sorted_by_code(self.user, self.n_users, sorted_by_code(self.item, self.n_items, positions))
        if self.time is not None:
            sort_pairs_by_time(order, self.user[order], self.item[order], self.time)
        return order


def worth_leaving_out(kept: int, items: int) -> bool:
    """Whether dropping all but some of the items saves more than the copy costs."""
    return kept < _MOST_KEPT * items and items >= _FEWEST_ITEMS_TO_THIN


def _read_bucket(task: Task[Events]) -> tuple[Events, tuple[pa.Array, Roles]]:
    """A bucket without what all of them share, then its users' ids and the types."""
    events = task()
    return replace(events, item_ids=events.item_ids[:0], catalogue=None), (events.user_ids, events.types)


def _events_per_item(events: Events) -> np.ndarray:
    return count_codes(events.item, events.n_items)


def sorted_ids(*columns: pa.ChunkedArray | pa.Array) -> pa.Array:
    """The distinct ids of some columns, plain or dictionary-encoded, in text order."""
    distinct = pa.chunked_array([pc.unique(column).cast(pa.string()) for column in columns], pa.string())
    return pc.unique(distinct).sort()


def followed_by_others(first: pa.Array, ids: pa.Array) -> pa.Array:
    """`first`, and then those of `ids` that it lacks."""
    return pa.concat_arrays([first, ids.filter(encode(ids, first) < 0)])


def encode(column: pa.ChunkedArray | pa.Array, ids: pa.Array) -> np.ndarray:
    """Each value's position in `ids`, or -1."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(ids.type)
        if len(ids) < _FEW_VALUES * len(column):
            return pc.index_in(column, value_set=ids).fill_null(-1).to_numpy()
        # Looking every id up among a few values is far quicker than building a table of the ids.
        places = np.flatnonzero(np.asarray(pc.is_in(ids, value_set=column))).astype(np.int32)
        return np.append(places, np.int32(-1))[pc.index_in(column, value_set=ids.take(places)).fill_null(-1).to_numpy()]
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    # One look-up for the dictionaries of all chunks, since each call hashes `ids` afresh.
    codes = encode(pa.chunked_array([chunk.dictionary for chunk in chunks], column.type.value_type), ids)
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
    parts = [codes[start:][chunk.indices.to_numpy()] for start, chunk in zip(starts, chunks, strict=False)]
    return np.concatenate([np.empty(0, np.int32), *parts])


def _aligned(catalogue: pa.Table, item_ids: pa.Array) -> pa.Table:
    rows = pc.index_in(item_ids, value_set=catalogue["item_id"].combine_chunks().cast(item_ids.type))
    table = catalogue.take(rows)
    listed = table["listed"].fill_null(False) if "listed" in table.column_names else rows.is_valid()
    details = {name: table[name] for name in table.column_names if name != "item_id"}
    return pa.table(details | {"listed": listed})


@kernel
def count_codes(codes: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount`, without its 64-bit copy of the codes."""
    counts = np.zeros(size, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@kernel
def sorted_by_code(keys: np.ndarray, n_keys: int, positions: np.ndarray) -> np.ndarray:
    """All the positions of `keys`, by their keys and then in the order given."""
    starts = np.zeros(n_keys + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    for key in range(n_keys):
        starts[key + 1] += starts[key]
    ordered = np.empty_like(positions)
    for position in positions:
        key = keys[position]
        ordered[starts[key]] = position
        starts[key] += 1
    return ordered
