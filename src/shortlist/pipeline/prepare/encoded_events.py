"""Reads `encoded_events` as `Events`, whole or in parts, on any machine and without Spark."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.events import Roles
from shortlist.models.events import Events, encode, sorted_ids
from shortlist.storage.lake import Lake
from shortlist.storage.schema import EVENT_COLUMNS, PREFIX_DIGITS, PREFIXES

_ALL = range(PREFIXES)


@dataclass(frozen=True, eq=False)
class EncodedEvents:
    """The events of all customers or of some, at fixed versions of the tables. It is small, and can go to a task.

    Stored codes follow the order in which files arrived. So what is read has other codes, which do not: users are in
    the order of their pseudonyms, and items in text order.
    """

    lake: Lake
    buckets: int
    """How many the table is stored in."""
    columns: tuple[str, ...]
    """The keys of the declared columns that any event of the table has. Every part has them all."""
    last_time: int
    """Of the whole table, or `NO_TIME`."""
    types: Roles = field(default_factory=dict)
    """Those of the whole table, with the roles that the settings give them."""
    prefixes: range = _ALL
    """The leading digits of these customers' pseudonyms."""
    codes: np.ndarray | None = None
    """Their stored codes, if they are not all those of the prefixes."""

    def only(self, codes: np.ndarray) -> Self:
        """The events of the customers with these codes in `identities`."""
        return replace(self, codes=codes)

    def stored_buckets(self) -> list[Self]:
        width = PREFIXES // self.buckets
        return [replace(self, prefixes=range(start, start + width)) for start in range(0, PREFIXES, width)]

    def divide(self, at_least: int) -> list[tuple[Self, int, int]]:
        """Successive parts, each with its numbers of customers and events: the buckets, or equal shares of them.

        Parts without events are left out.
        """
        width = PREFIXES // min(max(self.buckets, 1 << (at_least - 1).bit_length()), PREFIXES)
        starts, customers = range(0, PREFIXES, width), self.customers
        digits = pc.utf8_slice_codeunits(customers["customer"], 1, 1 + PREFIX_DIGITS)
        part = encode(digits, pa.array([_digits(prefix) for prefix in _ALL])) // width
        users, events = (np.bincount(part, each, len(starts)) for each in (None, customers["events"].to_numpy()))
        return [
            (replace(self, prefixes=range(start, start + width)), int(users[at]), int(events[at]))
            for at, start in enumerate(starts)
            if users[at]
        ]

    @cached_property
    def customers(self) -> pa.Table:
        """Their rows of `identities`, in the order of their pseudonyms. Those without events are left out."""
        wanted = (pc.field("events") > 0) & (pc.field("customer") >= f"c{_digits(self.prefixes.start)}")
        if self.prefixes.stop < PREFIXES:
            wanted &= pc.field("customer") < f"c{_digits(self.prefixes.stop)}"
        if self.codes is not None:
            wanted &= pc.field("code").isin(pa.array(self.codes, pa.int32()))
        return self.lake.dataset("identities").to_table(filter=wanted).sort_by("customer")

    @cached_property
    def item_ids(self) -> pa.Array:
        """The items that have events, anyone's, or are in the catalogue."""
        listed = [self.lake.get("catalogue", ["item_id"])["item_id"]] if self.lake.exists("catalogue") else []
        return sorted_ids(self._item_codes["item_id"], *listed)

    def read(self, *, real_ids: bool = False) -> Events:
        """The events under pseudonyms, without the catalogue. Splits use `real_ids`, to agree under any secret."""
        user_ids = self.customers["user_id" if real_ids else "customer"].combine_chunks()
        return self._read(self.customers["code"].to_numpy(), user_ids, self.item_ids)

    def with_catalogue(self, events: Events) -> Events:
        return events.with_details(self.lake.get("catalogue") if self.lake.rows("catalogue") else None)

    def no_events(self) -> Events:
        """The items and their catalogue alone."""
        codes = np.empty(0, np.int32)
        return self.with_catalogue(Events(self.item_ids[:0], self.item_ids, codes, codes))

    def read_codes(self, item_ids: pa.Array) -> Events:
        """The events of `codes`, with those for ids. It needs no `identities`, and so can read an earlier version."""
        assert self.codes is not None
        return self._read(self.codes, pa.array(self.codes).cast(pa.string()), item_ids)

    @cached_property
    def _item_codes(self) -> pa.Table:
        return self.lake.get("item_codes", ["item_id", "code"])

    def _read(self, codes: np.ndarray, user_ids: pa.Array, item_ids: pa.Array) -> Events:
        width, stored = PREFIXES // self.buckets, pa.array(codes, pa.int32())
        first, last = self.prefixes[0] // width, self.prefixes[-1] // width
        wanted = (pc.field("bucket") >= first) & (pc.field("bucket") <= last)
        if self.codes is not None or len(self.prefixes) < width:
            wanted &= pc.field("user").isin(stored)
        names = ["user", "item", "batch", "row", *(c.name for c in EVENT_COLUMNS if c.key in self.columns)]
        rows = self.lake.dataset("encoded_events").to_table(columns=names, filter=wanted, batch_size=1 << 20)
        rows = _in_order_of_arrival(rows)
        user = _recoded(rows["user"], codes, np.arange(len(codes), dtype=np.int32))
        items = self._item_codes
        item = _recoded(rows["item"], items["code"].to_numpy(), encode(items["item_id"], item_ids))
        return Events.from_codes(user, item, rows, user_ids, item_ids, self.types).with_gaps(self.columns)


def _recoded(column: pa.ChunkedArray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    places = np.zeros(old.max(initial=0) + 1, np.int32)
    places[old] = new
    return places[column.to_numpy()]


def _digits(prefix: int) -> str:
    return f"{prefix:0{PREFIX_DIGITS}x}"


def _in_order_of_arrival(rows: pa.Table) -> pa.Table:
    """Engines write rows in any order, and arrival decides between two ratings with the same time."""
    key = rows["batch"].to_numpy() << 40 | rows["row"].to_numpy()
    rows = rows.drop_columns(["batch", "row"])
    # A stable sort merges runs that are in order already, as the rows of each file mostly are.
    return rows if (key[1:] >= key[:-1]).all() else rows.take(np.argsort(key, kind="stable"))
