"""A pandas, Polars or Arrow frame, as events."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.events import EVENT_SCHEMA, EventReader
from shortlist.readers.formats.columnar import plain_cells
from shortlist.readers.orders.first_lines import OrderFiller
from shortlist.readers.orders.separate_files import UNMATCHED, Orders, named_columns, order_key
from shortlist.readers.roles import sample
from shortlist.readers.roles.events import find_roles, settings_for
from shortlist.readers.roles.finder import ColumnFinder, Given
from shortlist.readers.roles.names import is_usual, plain
from shortlist.readers.roles.sample import Sample
from shortlist.readers.table import Chunk, Table, in_parallel, value_as_text
from shortlist.readers.values.cells import Problems, Values
from shortlist.storage.schema import EVENT_VALUES, ITEM_DETAILS

_NAME = "The frame"
_ONLY_WITH_ROLE = {"event_type": "event_type", "order_id": "order", "context": "context"}
_CHUNK_ROWS = 500_000


class Frame:
    """A frame of any library. Only the columns that are used are converted, so the others can hold anything."""

    def __init__(self, frame: Any) -> None:
        self._is_pandas = hasattr(frame, "iloc") and hasattr(frame, "columns")
        if not self._is_pandas:
            try:
                frame = frame if isinstance(frame, pa.Table) else pa.table(frame)
            except TypeError, ValueError, pa.ArrowException:
                kind = type(frame).__name__
                raise InputError(f"Expected a pandas, Polars or Arrow frame with named columns, not {kind}.") from None
        elif named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        self._frame = frame
        self.names = [str(name) for name in (frame.columns if self._is_pandas else frame.column_names)]
        self.column = cache(self._column)

    def __len__(self) -> int:
        return len(self._frame)

    def roles(self, settings: SourceSettings) -> dict[str, list[str]]:
        """The columns of each role of an event."""
        settings = settings.model_copy(update=dict.fromkeys((*ITEM_DETAILS, "event_id"), False))
        return find_roles(_NAME, self.names, Sample(self._start, self._values), settings, "").roles

    def settings_from(self, source: SourceSettings) -> SourceSettings:
        """The settings of other data, for this frame's names."""
        return settings_for(_NAME, self.names, source, "")

    def id_columns(self, role: str, given: Given) -> list[str]:
        """The columns that hold the users or the items: those given, one of a usual name, or the only one."""
        finder = ColumnFinder(_NAME, self.names, SourceSettings(), "")
        finder.take_named(role, given)
        finder.take_usual(role, None)
        if len(self.names) == 1 and (plain(self.names[0]) == "id" or not is_usual(self.names[0])):
            return self.names
        if role not in finder.roles:
            raise InputError(f"{_NAME} has no column of {role}s. Name one '{role}_id', or pass the ids alone.")
        return finder.roles[role]

    def ids(self, columns: list[str], role: str) -> pa.Array:
        """The ids in some columns, read as a file's are, so that 7, 7.0 and "7" are the same id."""
        table = Table(_NAME, columns, partial(self.chunks, columns))
        values, parts = Values(table, columns, SourceSettings(missing_ids=[]), ""), []
        for chunk in table.read():
            problems = Problems(chunk)
            parts.append(values.ids(chunk, columns, problems, role))
            problems.add_missing(parts[-1], "missing")
            if reasons := problems.reasons.drop_null()[:1].to_pylist():
                raise InputError(f"Some of the ids are unusable ({reasons[0]}). Correct them or leave them out.")
        return pa.chunked_array(parts, pa.string()).combine_chunks()

    def _start(self, name: str) -> pa.Array:
        return plain_cells(self.column(name).slice(0, sample.ROWS))

    def _values(self, name: str) -> Iterator[set[str]]:
        return (sample.two_values(chunk.cells[0]) for chunk in self.chunks([name]))

    def _column(self, name: str) -> pa.Array | pa.ChunkedArray:
        position = self.names.index(name)
        if not self._is_pandas:
            return self._frame.column(position)
        series = self._frame.iloc[:, position]
        try:
            return pa.array(series, from_pandas=True)
        except pa.ArrowException, OverflowError:  # Python objects of several types.
            return pa.array(map(value_as_text, series), pa.string()).take(
                pa.array(np.arange(len(series)), mask=series.isna().to_numpy())
            )

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        for start in range(0, len(self._frame), _CHUNK_ROWS):
            cells = [plain_cells(self.column(name).slice(start, _CHUNK_ROWS)) for name in names]
            yield Chunk(np.arange(start, start + len(cells[0])), cells)


def frame_with_orders(frame: Any, orders: Any, settings: SourceSettings) -> Any:
    """A frame of lines, with the customer, time and context that a frame of orders gives them."""
    if orders is None:
        return frame
    lines, others = (
        Table(name, source.names, partial(source.chunks, source.names))
        for name, source in ((_NAME, Frame(frame)), ("The frame of orders", Frame(orders)))
    )
    if not (key := order_key(lines, settings, "")) or not len(frame):
        return frame
    joined = Orders.of([others], key, named_columns(settings)).joined(lines, key)
    parts = []
    for chunk in joined.read():
        if (at := pc.index(chunk.problem, UNMATCHED).as_py()) >= 0:
            raise InputError(f"{_NAME}, row {chunk.lines[at]} (counting from 0): its {UNMATCHED}. Drop the row.")
        parts.append(pa.table(list(chunk.cells), joined.columns))
    return pa.concat_tables(parts)


def frame_to_events(frame: Any, settings: SourceSettings) -> pa.Table:
    """`user_id, item_id, rating, amount, timestamp`, and any type, order and context, for every row that has a user.

    A bad row raises `InputError`.
    """
    source = Frame(frame)
    roles = source.roles(settings)
    used = list(dict.fromkeys(name for columns in roles.values() for name in columns))
    names = [name for name in EVENT_VALUES if _ONLY_WITH_ROLE.get(name, "user") in roles]
    schema = pa.schema([EVENT_SCHEMA.field(name) for name in (*names, "problem")])
    table = Table(_NAME, used, partial(source.chunks, used))
    reader = EventReader(table, used, roles, settings, "")
    chunks = map(OrderFiller(used, roles).fill, table.read())
    events = pa.Table.from_batches(in_parallel(partial(reader.read, schema=schema), chunks), schema)
    if not len(events):
        raise InputError(f"{_NAME} has no rows.")
    has_user = events["user_id"].is_valid()
    if events["problem"].null_count < len(events):
        at = pc.index(pc.and_(events["problem"].is_valid(), has_user), True).as_py()
        if at >= 0:
            raise InputError(f"{_NAME}, row {at} (counting from 0): {events['problem'][at]}. Correct or drop the row.")
    events = events.select(names)
    return events.filter(has_user) if events["user_id"].null_count else events
