"""A file of ratings or transactions, as events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.formats import open_table
from shortlist.readers.orders.first_lines import OrderFiller
from shortlist.readers.orders.separate_files import with_orders
from shortlist.readers.roles.events import IDS_ALONE, ROLES, find_roles, settings_for
from shortlist.readers.roles.finder import ColumnFinder, as_list, as_setting
from shortlist.readers.roles.money import MONEY
from shortlist.readers.roles.names import plain
from shortlist.readers.roles.positions import name_by_position
from shortlist.readers.roles.sample import Sample
from shortlist.readers.table import CannotSplit, Chunk, Part, Table, in_parallel, to_mask, trimmed
from shortlist.readers.values.cells import Problems, Values
from shortlist.readers.values.context import as_context
from shortlist.readers.values.event_types import amounts_paid, parse_types
from shortlist.readers.values.ids import order_ids
from shortlist.storage.locations import Location
from shortlist.storage.schema import EVENT_FIELDS, ITEM_DETAILS

EVENT_SCHEMA = pa.schema({"line": pa.int64(), **EVENT_FIELDS, "raw": pa.string(), "problem": pa.string()})
_NUMERIC = ("rating", *MONEY)


class EventReader:
    """Turns a table's chunks into events, given the columns of each role."""

    def __init__(
        self, table: Table, columns: list[str], roles: dict[str, list[str]], settings: SourceSettings, section: str
    ) -> None:
        self._roles, self._no_rating = roles, settings.no_rating
        self._turn_signs = settings.spend_is_negative
        finder = ColumnFinder(table.name, columns, settings, section)
        self._context = {name: column for name in settings.context if (column := finder.locate(name))}
        self.values = Values(table, columns, settings, section, [roles[role][0] for role in _NUMERIC if role in roles])

    def read(self, chunk: Chunk, schema: pa.Schema = EVENT_SCHEMA) -> pa.RecordBatch:
        roles, values, problems = self._roles, self.values, Problems(chunk)
        found = {"line": pa.array(chunk.lines)}
        found["user_id"] = values.ids(chunk, roles["user"], problems, "user")
        found["item_id"] = values.ids(chunk, roles["item"], problems, "item")
        problems.add_missing(found["item_id"], "no item id")
        if "event_type" in roles:
            found["event_type"] = parse_types(values.cells(chunk, roles["event_type"][0]))
            problems.add_missing(found["event_type"], "no event type")
        if "rating" in roles:
            found["rating"] = self._number(chunk, "rating", problems)
            is_due = to_mask(pc.equal(found["event_type"], "rating")) if "event_type" in found else True
            problems.add(to_mask(found["rating"].is_null()) & is_due, "no rating")
            if self._no_rating is not None:
                found["rating"] = pc.if_else(pc.equal(found["rating"], self._no_rating), None, found["rating"])
        if roles.keys() & MONEY:
            amount = self._amount(chunk, problems)
            found["amount"] = pc.subtract(0.0, amount) if self._turn_signs else amount
        if "event_type" in found:
            found["amount"] = amounts_paid(found.get("amount", pa.nulls(len(chunk), pa.float64())), found["event_type"])
        if "order" in roles:
            found["order_id"] = order_ids(values.cells(chunk, roles["order"][0]))
        if self._context:
            found["context"] = as_context({name: values.cells(chunk, at) for name, at in self._context.items()})
        if "time" in roles:
            found["timestamp"] = values.times(chunk, roles["time"], problems)
        if "event_id" in roles:
            found["event_id"] = values.ids(chunk, roles["event_id"], problems, "event")
        for role in roles.keys() & ITEM_DETAILS:
            found[role] = trimmed(values.cells(chunk, roles[role][0]))
        if "raw" in schema.names:
            found["raw"] = chunk.raw()
        found["problem"] = problems.reasons
        arrays = [found[field.name] if field.name in found else pa.nulls(len(chunk), field.type) for field in schema]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _number(self, chunk: Chunk, role: str, problems: Problems) -> pa.Array:
        numbers, bad = self.values.numbers(chunk, self._roles[role][0])
        problems.add(bad, f"{role} is not a number")
        return numbers

    def _amount(self, chunk: Chunk, problems: Problems) -> pa.Array:
        parts = {role: self._number(chunk, role, problems) for role in MONEY if role in self._roles}
        if len(parts) == 1:
            return next(iter(parts.values()))
        quantity = parts["quantity"]
        if "amount" in parts:
            amount = parts["amount"]
        else:
            # Rounded, so that 3 x 4.95 is the 14.85 that a refund of it will be written as.
            product = pc.multiply(quantity, parts["price"]).to_numpy(zero_copy_only=False)
            problems.add(abs(product) > 1e200, "amount is not a number")
            amount = pa.array(product.clip(-1e200, 1e200).round(8), from_pandas=True)
        returned = pc.coalesce(pc.subtract(0.0, pc.abs(amount)), quantity)
        return pc.if_else(pc.less(quantity, 0).fill_null(False), returned, amount)


@dataclass
class EventPart:
    """A run of a file's events, which can be pickled and read on another machine."""

    reader: EventReader
    new_filler: Callable[[], OrderFiller]
    own: Part
    before: Part | None
    lines: int = 0
    """How many of the file's lines it has, once it is read."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        """As `EventFile.batches`, with lines numbered from its start. May raise `CannotSplit` or `Unanswered`."""
        filler = None
        for chunk in self.own():
            self.lines = chunk.last_line
            if len(chunk):
                filler = filler or self._filler_for(chunk)
                yield self.reader.read(filler.fill(chunk))

    def _filler_for(self, first: Chunk) -> OrderFiller:
        """A filler that has seen the part before, if an order with blanks may have begun there."""
        (trial := self.new_filler()).fill(first)
        filler, orders_ended = self.new_filler(), False
        if trial.start_has_gaps and self.before:
            for chunk in filter(len, self.before()):
                filler.fill(chunk)
                orders_ended |= not filler.is_one_order
            if not orders_ended:
                raise CannotSplit
        return filler


class EventFile:
    """An open file of events: `columns` are its own, and `mapping` says which were used for each role."""

    def __init__(self, table: Table, settings: SourceSettings) -> None:
        first = table.first
        self.columns, settings = (table.columns, settings) if table.has_header else name_by_position(table, settings)
        self._table, self._settings = table, settings
        found = find_roles(table.name, self.columns, Sample.of(table, self.columns), settings, "source")
        self._roles, self._corrected = found.roles, found.corrected
        self.mapping = {role: " + ".join(columns) for role, columns in self._roles.items()}
        self._reader = EventReader(table, self.columns, self._roles, settings, "source")
        self._new_filler = partial(OrderFiller, self.columns, self._roles)
        self.questions = self._reader.values.questions
        # Read now, so that doubtful dates or numbers refuse the file before anything is done with it.
        self._first_batch = self._reader.read(self._new_filler().fill(first))
        self.first_row: str = self._first_batch["raw"][0].as_py()

    @property
    def learned(self) -> SourceSettings:
        """The given settings, with the gaps that this file has filled."""
        found: dict[str, object] = {"columns": self.columns}
        found |= {"decimal": self.questions.proved_decimal(), "date_order": self.questions.proved_order}
        # What is named becomes required, and a later file is as good without the extras.
        extras = {*ITEM_DETAILS, "event_id", "order", *(["quantity"] if "amount" in self._roles else [])}
        if (known := self._settings.columns) and plain(self.mapping.get("event_type", "")) not in map(plain, known):
            extras.add("event_type")
        # A later file may be too small to show again what this one's values did.
        extras -= self._corrected
        if any(getattr(self._settings, role) for role in MONEY):
            extras |= set(MONEY)
        found |= {role: as_setting(columns) for role, columns in self._roles.items() if role not in extras}
        gaps = {key: value for key, value in found.items() if getattr(self._settings, key) in (None, [])}
        # A position would point to another column in a file that has them in another order.
        for role, columns in self._roles.items():
            if role in ROLES and any(name.isdecimal() for name in as_list(getattr(self._settings, role))):
                gaps[role] = as_setting(columns)
        gaps = {key: value for key, value in gaps.items() if value}
        ruled_out = self._corrected - self._roles.keys() - ({"amount"} if self._roles.keys() & MONEY else set())
        gaps |= {role: False for role in ruled_out if getattr(self._settings, role) is None}
        return self._settings.model_copy(update=gaps)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Every row of data, good or bad, in file order, as `EVENT_SCHEMA`."""
        yield self._first_batch
        chunks = self._table.chunks()
        if len(start := list(islice(chunks, 2))) > 1:
            filled = map(self._new_filler().fill, chain(start, chunks))
            yield from in_parallel(self._reader.read, islice(filled, 1, None))

    def split(self, size: int) -> list[EventPart]:
        """The file in parts of about so many bytes. There are none if its format cannot be split."""
        parts = self._table.split(size) if self._table.split else []
        return [EventPart(self._reader, self._new_filler, *pair) for pair in zip(parts, [None, *parts], strict=False)]


@contextmanager
def open_events(
    path: str | Location, settings: SourceSettings, *, may_be_pairs: bool = False, base: Path | None = None
) -> Iterator[EventFile]:
    """Open a file of events. Whatever refuses the whole file raises `InputError`, mostly now, else when read.

    With `may_be_pairs`, a file of two named columns need not have the other columns that the settings name.
    `base` is the folder that `settings.orders` is relative to.
    """
    with open_table(path, settings, "source") as table:
        yield events_in(with_orders(table, settings, base), settings, may_be_pairs=may_be_pairs)


def events_in(table: Table, settings: SourceSettings, *, may_be_pairs: bool) -> EventFile:
    """As `open_events`, for an open table that needs no file of orders."""
    is_pairs = may_be_pairs and table.has_header and len(table.columns) == 2
    return EventFile(table, settings.model_copy(update=IDS_ALONE) if is_pairs else settings)


def column_names(path: str | Location, settings: SourceSettings) -> list[str]:
    """A file's header or, if it has none, the source's columns where their number fits."""
    with open_table(path, settings, "source") as table:
        return _names(table, settings) or table.columns


def has_event_values(path: str | Location, settings: SourceSettings) -> bool:
    """Whether a file holds the source's kind of events, as opposed to bare pairs."""
    with open_table(path, settings, "source") as table:
        if len(table.columns) <= 2:
            return False
        named = {role for role in ROLES if getattr(settings, role)}
        if not (columns := _names(table, settings)):
            given = [name for role in named for name in as_list(getattr(settings, role))]
            return not settings.columns and all(map(str.isdecimal, given)) and (len(table.columns) <= 4 or bool(given))
        own = settings_for(table.name, columns, settings, "source")
        roles = find_roles(table.name, columns, Sample.of(table, columns), own, "source").roles.keys()
    return len(roles - {"order"}) > 2 and named - {*ITEM_DETAILS} <= roles


def read_pairs(path: str | Location, settings: SourceSettings | None = None) -> pa.Table:
    """The `user_id` and `item_id` of every row, in order, under the names in `settings` or else the usual ones."""
    settings = settings or SourceSettings()
    with open_table(path, settings, "source") as table:
        return pairs_in(table, settings)


def pairs_in(table: Table, settings: SourceSettings) -> pa.Table:
    """As `read_pairs`, for an open table."""
    settings = settings.model_copy(update=IDS_ALONE)
    if columns := _names(table, settings):
        settings = settings_for(table.name, columns, settings, "source")
    else:
        settings = settings.model_copy(update={"columns": [], "user": "1", "item": "2"})
    rows = pa.Table.from_batches(EventFile(table, settings).batches())
    problem = pc.coalesce(rows["problem"], pc.if_else(rows["user_id"].is_null(), "no user id", None))
    if (at := pc.index(problem.is_valid(), True).as_py()) >= 0:
        raise InputError(f"{table.name}, line {rows['line'][at]}: {problem[at]}. Correct or remove the row.")
    return rows.select(["user_id", "item_id"])


def _names(table: Table, settings: SourceSettings) -> list[str]:
    """Empty if neither the file nor the settings name the columns."""
    if table.has_header:
        return table.columns
    return settings.columns if len(settings.columns) == len(table.columns) else []
