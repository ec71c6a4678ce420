"""A file of ratings or transactions, as events."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.formats import open_table
from shortlist.readers.orders import fill_order_cells, order_column
from shortlist.readers.roles.events import IDS_ALONE, ROLES, find_roles, settings_for
from shortlist.readers.roles.finder import as_list, as_setting
from shortlist.readers.roles.money import MONEY
from shortlist.readers.roles.positions import name_by_position
from shortlist.readers.roles.sample import Sample
from shortlist.readers.table import Chunk, Table, in_parallel, trimmed
from shortlist.readers.values.cells import Problems, Values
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
        self.values = Values(table, columns, settings, section, [roles[role][0] for role in _NUMERIC if role in roles])

    def read(self, chunk: Chunk, schema: pa.Schema = EVENT_SCHEMA) -> pa.RecordBatch:
        roles, values, problems = self._roles, self.values, Problems(chunk)
        found = {"line": pa.array(chunk.lines)}
        found["user_id"] = values.ids(chunk, roles["user"], problems, "user")
        found["item_id"] = values.ids(chunk, roles["item"], problems, "item")
        problems.add_missing(found["item_id"], "no item id")
        if "rating" in roles:
            found["rating"] = self._number(chunk, "rating", problems)
            problems.add_missing(found["rating"], "no rating")
            if self._no_rating is not None:
                found["rating"] = pc.if_else(pc.equal(found["rating"], self._no_rating), None, found["rating"])
        if roles.keys() & MONEY:
            amount = self._amount(chunk, problems)
            found["amount"] = pc.subtract(0.0, amount) if self._turn_signs else amount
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
        # Read now, so that doubtful dates or numbers refuse the file before anything is done with it.
        self._first_batch = self._reader.read(next(self._filled([first])))

    @property
    def learned(self) -> SourceSettings:
        """The given settings, with the gaps that this file has filled."""
        values = self._reader.values
        found: dict[str, object] = {"columns": self.columns}
        found |= {"decimal": values.proved_decimal(), "date_order": values.proved_order}
        # What is named becomes required, and a later file is as good without the extras.
        extras = {*ITEM_DETAILS, "event_id", *(["quantity"] if "amount" in self._roles else [])}
        # A later file may be too small to show again what this one's values did.
        extras -= self._corrected
        if any(getattr(self._settings, role) for role in MONEY):
            extras |= set(MONEY)
        found |= {role: as_setting(columns) for role, columns in self._roles.items() if role not in extras}
        gaps = {key: value for key, value in found.items() if getattr(self._settings, key) in (None, [])}
        # A position would point to another column in a file that has them in another order.
        for role, columns in self._roles.items():
            if any(name.isdecimal() for name in as_list(getattr(self._settings, role))):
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
            yield from in_parallel(self._reader.read, islice(self._filled(chain(start, chunks)), 1, None))

    def _filled(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        return fill_order_cells(chunks, self.columns, self._roles, order_column(self.columns))


@contextmanager
def open_events(path: str | Path, settings: SourceSettings, *, may_be_pairs: bool = False) -> Iterator[EventFile]:
    """Open a file of events. Whatever refuses the whole file raises `InputError`, mostly now, else when read.

    With `may_be_pairs`, a file of two named columns need not have the other columns that the settings name.
    """
    with open_table(Path(path), settings, "source") as table:
        if may_be_pairs and table.has_header and len(table.columns) == 2:
            settings = settings.model_copy(update=IDS_ALONE)
        yield EventFile(table, settings)


def column_names(path: str | Path, settings: SourceSettings) -> list[str]:
    """A file's header or, if it has none, the source's columns where their number fits."""
    with open_table(Path(path), settings, "source") as table:
        return _names(table, settings) or table.columns


def has_event_values(path: str | Path, settings: SourceSettings) -> bool:
    """Whether a file holds the source's kind of events, as opposed to bare pairs."""
    with open_table(Path(path), settings, "source") as table:
        if len(table.columns) <= 2:
            return False
        named = {role for role in ROLES if getattr(settings, role)}
        if not (columns := _names(table, settings)):
            given = [name for role in named for name in as_list(getattr(settings, role))]
            return not settings.columns and all(map(str.isdecimal, given)) and (len(table.columns) <= 4 or bool(given))
        own = settings_for(table.name, columns, settings, "source")
        roles = find_roles(table.name, columns, Sample.of(table, columns), own, "source").roles.keys()
    return len(roles) > 2 and named - {*ITEM_DETAILS} <= roles


def read_pairs(path: str | Path, settings: SourceSettings | None = None) -> pa.Table:
    """The `user_id` and `item_id` of every row, in order, under the names in `settings` or else the usual ones."""
    settings = settings or SourceSettings()
    with open_table(Path(path), settings, "source") as table:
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
