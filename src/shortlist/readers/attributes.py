"""The tables of items and of customers."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import ItemTableSettings, TagTableSettings, UserTableSettings
from shortlist.errors import InputError
from shortlist.readers.formats import open_table
from shortlist.readers.roles import published_tables
from shortlist.readers.roles.finder import ColumnFinder, Given, as_list, as_setting
from shortlist.readers.roles.names import CATALOGUE, EMAILS, SESSIONS, candidates, plain
from shortlist.readers.table import NO_TEXT, Table, bytes_of, to_mask, trimmed
from shortlist.readers.tags import Tags, read_links, tags_in_column
from shortlist.readers.values.cells import Problems, Values
from shortlist.readers.values.days import readings
from shortlist.readers.values.questions import TOTAL
from shortlist.readers.values.times import SmallNumbers, TimeFormat, order_evidence, parse_times, small_numbers_in
from shortlist.readers.values.zones import zone_offsets
from shortlist.storage.locations import Location
from shortlist.storage.schema import ITEM_DETAILS

_TEXT = pa.string()
_TAGS = pa.map_(_TEXT, pa.float64())
_REST = {"attributes": pa.map_(_TEXT, _TEXT), "raw": _TEXT, "problem": _TEXT}
USER_SCHEMA = pa.schema({"line": pa.int64(), "user_id": _TEXT} | _REST)
ITEM_SCHEMA = pa.schema(
    {"line": pa.int64(), "item_id": _TEXT} | dict.fromkeys(ITEM_DETAILS, _TEXT) | {"tags": _TAGS} | _REST
)
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", r"\N"]
_MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]


@dataclass(frozen=True)
class AttributeFile[Settings: (ItemTableSettings, UserTableSettings)]:
    """A table with one row per row of data, the columns used for each role, and the settings worth keeping."""

    table: pa.Table
    mapping: dict[str, str]
    learned: Settings


def read_users(path: str | Location, settings: UserTableSettings) -> AttributeFile[UserTableSettings]:
    """Read a customer table as `USER_SCHEMA`."""
    with open_table(path, settings, "users") as table:
        return _Rows(table, settings, "user", published_tables.headerless_users).finish({}, USER_SCHEMA)


def read_items(path: str | Location, settings: ItemTableSettings, base: Path) -> AttributeFile[ItemTableSettings]:
    """Read a catalogue as `ITEM_SCHEMA`. Paths in the settings are relative to `base`."""
    with open_table(path, settings, "items") as table:
        rows = _Rows(table, settings, "item", published_tables.headerless_items)
        finder = rows.finder
        if settings.tags is None and finder.columns[5:] == published_tables.MOVIELENS_GENRES:
            finder.take_named("tags", published_tables.MOVIELENS_GENRES)
        for role in (*ITEM_DETAILS, "tags"):
            finder.take_named(role, getattr(settings, role))
        for role in (*ITEM_DETAILS, "tags"):
            finder.take_usual(role, getattr(settings, role), may_doubt=role == "title")
        if settings.title is None and (titles := candidates("title", finder.roles["item"], CATALOGUE)):
            finder.roles.setdefault("title", titles[:1])

        found = dict.fromkeys(ITEM_DETAILS, pa.nulls(len(rows.ids), _TEXT))
        for role in finder.roles.keys() & ITEM_DETAILS:
            found[role] = (rows.text if role == "title" else rows.known)(finder.roles[role][0])
        tags: list[Tags] = [{} for _ in range(len(rows.ids))]
        for column in finder.roles.get("tags", []):
            for own, more in zip(tags, tags_in_column(column, rows.known(column), settings.tag_separator), strict=True):
                own.update(dict.fromkeys(more, 1.0))
        if settings.tag_table:
            _add_links(tags, rows, settings.tag_table, base)
        return rows.finish(found | {"tags": pa.array(tags, _TAGS)}, ITEM_SCHEMA)


def read_days(cells: pa.Array, order: str | None, zone: str) -> pa.Array:
    """An attribute's dates, with times taken to their day in a zone. Raises `ValueError` for what is no date.

    `order` decides between day and month where the dates themselves leave it open.
    """
    coded = cells.dictionary_encode()
    texts = coded.dictionary

    def order_of_all() -> str:
        evidence = order_evidence(texts, year_may_lead=False)
        fitting = set.intersection(*(set(orders.split()) for orders in evidence.values()))
        if len(fitting) == 1:
            return fitting.pop()
        if order is None or order not in fitting:
            raise ValueError(f"it is not clear which is the day and which the month of '{next(iter(evidence))}'")
        return order

    def beyond_clocks(text: str) -> date:
        """Stock systems write the likes of 9999-12-31 for no limit."""
        if not (found := readings(re.split(r"[T ]\d+:", text)[0])):
            raise ValueError(f"'{text[:40]}' is no date")
        return min(found.values())

    kind: SmallNumbers = "spreadsheet days" if small_numbers_in(texts) == "spreadsheet days" else "bad"
    times = parse_times(texts, TimeFormat(cache(order_of_all), kind, zone, None, zone_offsets(zone).get))
    days = pc.local_timestamp(times.cast(pa.timestamp("us", zone))).cast(pa.date32(), safe=False).to_pylist()
    days = [day or beyond_clocks(text) for day, text in zip(days, texts.to_pylist(), strict=True)]
    return pa.array(days, pa.date32()).take(coded.indices)


def _add_links(tags: list[Tags], rows: _Rows, settings: TagTableSettings, base: Path) -> None:
    link_column, links = read_links(settings, base)
    joins: Given = settings.joins
    if not joins and plain(link_column) == "goodreadsbookid":
        joins = "book_id" if published_tables.is_first_goodbooks(rows.finder.columns) else link_column
    keys = (rows.read_ids(rows.locate("tag_table.joins", joins))[0] if joins else rows.ids).to_pylist()
    if links.keys().isdisjoint(keys):
        raise InputError(
            f"{settings.path}: its '{link_column}' matches no item. "
            "Name the catalogue's column that it points to as items.tag_table.joins in shortlist.toml."
        )
    for own, key in zip(tags, keys, strict=True):
        for tag, weight in links.get(key, {}).items():
            own[tag] = own.get(tag, 0.0) + weight


def _composed(text: pa.Array) -> pa.Array:
    """A letter and its accent as one character, so that a category typed on two systems is one."""
    if bytes_of(text).max(initial=0) < 128 or not pc.any(pc.match_substring_regex(text, r"\pM")).as_py():
        return text
    return pa.array([cell and unicodedata.normalize("NFC", cell) for cell in text.to_pylist()], _TEXT)


def _describes(column: str) -> bool:
    """Whether a column that could be an id is more often just an attribute."""
    return bool(candidates("title", [column])) or plain(column) in EMAILS | SESSIONS | {"vendor", "supplier"}


class _Rows[Settings: (ItemTableSettings, UserTableSettings)]:
    """An attribute table in memory, with its id column found."""

    def __init__(
        self, table: Table, settings: Settings, role: str, layout: Callable[[Sequence[str]], list[str] | None]
    ) -> None:
        self._settings: Settings = settings
        self._role = role
        first = table.first
        columns, given = table.columns, settings.id
        if not table.has_header:
            row = [cells.drop_null()[0].as_py().strip() if len(cells.drop_null()) else "" for cells in first.cells]
            numbered = [f"column {name}" for name in columns]
            columns = settings.columns if len(settings.columns) == len(row) else layout(row) or numbered
            given = given or (None if candidates(role, columns) else "1")
        self.finder = ColumnFinder(table.name, columns, settings, f"{role}s", CATALOGUE)
        self._find_id(given)
        self._chunks = list(table.chunks())
        self._values = Values(table, columns, settings, f"{role}s")
        self.ids, self._problem = self.read_ids(self.finder.roles[role])

    def _find_id(self, given: Given) -> None:
        finder, role = self.finder, self._role
        finder.take_named(role, given)
        bare = finder.locate("id")
        if role not in finder.roles and bare and (not given or finder.may_stand_in(role, given)):
            rivals: list[str] = [name for name in candidates(role, finder.columns) if not _describes(name)]
            if rivals and not published_tables.is_first_goodbooks(finder.columns):
                raise finder.doubt("id", [bare, *rivals])
            finder.roles[role] = [bare]
        finder.take_usual(role, given, "id")
        # A name is the id only where it leads the table. Further along, the id is in a column of unusual name.
        if not given and any(map(_describes, found := finder.roles.get(role, []))) and found != finder.columns[:1]:
            del finder.roles[role]
        finder.require(role, "id")

    def locate(self, key: str, given: Given) -> list[str]:
        found = [column for name in as_list(given) if (column := self.finder.locate(name)) is not None]
        if len(found) < len(as_list(given)):
            raise self.finder.absent(key, given)
        return found

    def read_ids(self, columns: list[str]) -> tuple[pa.Array, pa.Array]:
        """The ids that some columns make, and each row's problem."""
        ids, reasons = [], []
        for chunk in self._chunks:
            problems = Problems(chunk)
            ids.append(self._values.ids(chunk, columns, problems, self._role))
            problems.add_missing(ids[-1], f"no {self._role} id")
            if chunk is self._chunks[-1] and re.match(TOTAL, ids[-1][-1].as_py() or ""):
                problems.add(chunk.lines == chunk.lines[-1], "a row of totals")
            reasons.append(problems.reasons)
        return pa.concat_arrays(ids), pa.concat_arrays(reasons)

    def text(self, column: str) -> pa.Array:
        return pa.concat_arrays([trimmed(self._values.cells(chunk, column)) for chunk in self._chunks])

    def known(self, column: str) -> pa.Array:
        """A column's text, null where it says that the value is missing."""
        text = _composed(self.text(column))
        return pc.if_else(pc.is_in(text, pa.array(_MISSING)), NO_TEXT, text)

    def finish(self, found: dict[str, pa.Array], schema: pa.Schema) -> AttributeFile[Settings]:
        settings, roles = self._settings, self.finder.roles
        kept = self.finder.free() if settings.attributes is None else self.locate("attributes", settings.attributes)
        kept = list(dict.fromkeys(kept))
        found = found | {
            "line": np.concatenate([chunk.lines for chunk in self._chunks]),
            f"{self._role}_id": self.ids,
            "attributes": self._as_map(kept),
            "raw": pa.concat_arrays([chunk.raw() for chunk in self._chunks]),
            "problem": self._problem,
        }
        mapping = {"id" if role == self._role else role: " + ".join(columns) for role, columns in roles.items()}
        learned = {"id": as_setting(roles[self._role]), "columns": settings.columns or self.finder.columns}
        return AttributeFile(pa.table(found, schema), mapping, settings.model_copy(update=learned))

    def _as_map(self, columns: list[str]) -> pa.Array:
        count = len(self.ids)
        # An attribute is the same number whether or not a blank made its column a float: 35.0 is 35.
        texts = [pc.replace_substring_regex(self.known(column), r"^(-?\d+)\.0$", r"\1") for column in columns]
        values = pa.chunked_array(texts, _TEXT).combine_chunks()
        present = to_mask(values.is_valid()).reshape(len(columns), count).T
        row, column = np.nonzero(present)
        offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
        # An attribute keeps the spelling that it first had.
        spelling = {plain(name): name for name in self._settings.columns if name not in columns}
        columns = [name if name in self._settings.columns else spelling.get(plain(name), name) for name in columns]
        return pa.MapArray.from_arrays(
            offsets, pa.array(columns, _TEXT).take(column), values.take(column * count + row)
        )
