"""Joins a table of orders to a table of their lines, which gives the lines their customer, time and context."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from shortlist.config.source import FileSettings, SourceSettings
from shortlist.errors import InputError, WrongColumns
from shortlist.readers.content import metadata_of
from shortlist.readers.files import find_files
from shortlist.readers.formats import open_table
from shortlist.readers.roles.finder import ColumnFinder, as_list, setting_name
from shortlist.readers.roles.names import among, order_column, plain, ranked
from shortlist.readers.table import Chunk, Table, no_rows, trimmed
from shortlist.readers.values.cells import Problems
from shortlist.readers.values.ids import order_ids
from shortlist.storage.locations import Location, locate

UNMATCHED = "order is not among the orders"


@dataclass(frozen=True)
class Orders:
    """The cells of each order that its lines can use. An order's total is not among them."""

    ids: Any
    """A pandas index, which keeps its hash table from one chunk of lines to the next."""
    cells: pa.Table

    @classmethod
    def of(cls, tables: Iterable[Table], key: str, named: tuple[str, ...]) -> Self:
        """`key` is the lines' column of orders, and `named` are the columns that the settings ask for."""
        import pandas as pd

        parts, name = [], ""
        for table in tables:
            parts += _useful_cells(table, key, named)
            name = table.name
        try:
            rows = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
        except pa.ArrowException:
            raise InputError(f"{name}: its columns have other types than those of the other orders.") from None
        rows = rows.filter(rows[""].is_valid())
        ids = pd.Index(rows[""].to_numpy(), dtype=object)
        orders = cls(ids[is_first := ~ids.duplicated()], rows.drop_columns("").filter(is_first))
        again = rows.filter(~is_first)
        firsts = orders.cells.take(orders.ids.get_indexer(again[""].to_numpy()))
        for column in firsts.column_names:
            if not _as_text(firsts[column]).equals(_as_text(again[column])):
                raise InputError(f"{name}: an order comes twice, with different values of '{column}'. Keep one.")
        return orders

    def joined(self, lines: Table, key: str) -> Table:
        """The lines, with the orders' columns that they lack. A line without its order has a problem."""
        own = set(map(plain, lines.columns))
        added = self.cells.select([column for column in self.cells.column_names if plain(column) not in own])
        read = partial(self._chunks, lines, lines.columns.index(key), added)
        return replace(lines, columns=[*lines.columns, *added.column_names], read=read, split=None)

    def _chunks(self, lines: Table, key: int, added: pa.Table) -> Iterator[Chunk]:
        for chunk in lines.chunks():
            places = self.ids.get_indexer(order_ids(chunk.cells[key]).to_numpy(zero_copy_only=False))
            (problems := Problems(chunk)).add(places < 0, UNMATCHED)
            cells = [column.take(pa.array(places, mask=places < 0)).combine_chunks() for column in added.columns]
            yield replace(chunk, cells=[*chunk.cells, *cells], problem=problems.reasons, text=chunk.raw())


def order_files(settings: SourceSettings, base: Path | None) -> list[Location]:
    """The files that `settings.orders` means."""
    return find_files([locate(settings.orders, base, relative_to=base or Path())], base) if settings.orders else []


def with_orders(lines: Table, settings: SourceSettings, base: Path | None) -> Table:
    """The table, joined to `settings.orders` if it needs them."""
    if not (settings.orders and lines.has_header and (key := order_key(lines, settings, "source"))):
        return lines
    files = tuple((path, tuple(metadata_of(path))) for path in order_files(settings, base))
    return _read_orders(files, settings.encoding, key, named_columns(settings)).joined(lines, key)


def order_key(lines: Table, settings: SourceSettings, section: str) -> str | None:
    """The lines' column of orders, unless they have all that orders could give them."""
    finder = ColumnFinder(lines.name, lines.columns, settings, section)

    def has(role: str) -> bool:
        names = as_list(getattr(settings, role))
        return all(map(finder.locate, names)) if names else role == "context" or bool(ranked(role, lines.columns))

    key = finder.locate(settings.order) if settings.order else order_column(lines.columns)
    if not (key or has("user") or ranked("user", lines.columns)):
        raise finder.question("order", f"it has no column by which to join {setting_name(section, 'orders')}")
    return None if all(map(has, ("user", "time", "context"))) else key


def named_columns(settings: SourceSettings) -> tuple[str, ...]:
    return (*as_list(settings.user), *as_list(settings.time), *settings.context)


@lru_cache(1)  # a run opens each file of lines more than once, and may have many
def _read_orders(
    files: tuple[tuple[Location, object], ...], encoding: str | None, key: str, named: tuple[str, ...]
) -> Orders:
    def tables() -> Iterator[Table]:
        for path, _ in files:
            with open_table(path, FileSettings(encoding=encoding, header=True), "source") as table:
                yield table

    return Orders.of(tables(), key, named)


def _useful_cells(table: Table, key: str, named: tuple[str, ...]) -> list[pa.Table]:
    """For each chunk, its order ids under an empty name, and the columns that may hold a customer, time or context."""
    columns = table.columns
    own_key = among({plain(key)}, columns) or as_list(order_column(columns)) or among({"id"}, columns)
    if not own_key:
        raise WrongColumns(f"{table.name}: it has no column of order ids. Name one '{key}', as the lines do.")
    usual = [column for role in ("user", "time") for group in ranked(role, columns) for column in group]
    places = {column: columns.index(column) for column in (*usual, *among(set(map(plain, named)), columns))}
    if not places:
        raise WrongColumns(f"{table.name}: cannot tell which column holds the orders' customers. Name it with --user.")
    at = columns.index(own_key[0])
    parts = [
        pa.table({"": order_ids(chunk.cells[at])} | {name: chunk.cells[place] for name, place in places.items()})
        for chunk in table.chunks()
    ]
    if not parts:
        raise no_rows(table.name)
    return parts


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    return trimmed(column.combine_chunks())
