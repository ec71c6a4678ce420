"""A pandas, Polars or Arrow frame, as events."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.event_roles import find_roles
from shortlist.readers.events import EVENT_SCHEMA, EventReader
from shortlist.readers.formats.columnar import plain_cells
from shortlist.readers.table import Chunk, Table, in_parallel, value_as_text
from shortlist.schema import EVENT_VALUES, ITEM_DETAILS

_NAME = "The frame"
_SCHEMA = pa.schema([EVENT_SCHEMA.field(name) for name in (*EVENT_VALUES, "problem")])
_CHUNK_ROWS = 500_000


class _Frame:
    """Converts only the columns that are used, so that the others can hold anything."""

    def __init__(self, frame: Any, settings: SourceSettings) -> None:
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
        settings = settings.model_copy(update=dict.fromkeys((*ITEM_DETAILS, "event_id"), False))
        self.roles = find_roles(_NAME, self.names, lambda name: plain_cells(self.column(name)[:1000]), settings, "")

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


def frame_columns(frame: Any, settings: SourceSettings) -> dict[str, str]:
    """The column, or columns, that `frame_to_events` uses for each role."""
    return {role: " + ".join(columns) for role, columns in _Frame(frame, settings).roles.items()}


def frame_to_events(frame: Any, settings: SourceSettings) -> pa.Table:
    """`user_id, item_id, rating, amount, timestamp` for every row that has a user. A bad row raises `InputError`."""
    source = _Frame(frame, settings)
    used = list(dict.fromkeys(name for columns in source.roles.values() for name in columns))
    table = Table(_NAME, used, partial(source.chunks, used))
    reader = EventReader(table, used, source.roles, settings, "")
    events = pa.Table.from_batches(in_parallel(partial(reader.read, schema=_SCHEMA), table.read()), _SCHEMA)
    if not len(events):
        raise InputError(f"{_NAME} has no rows.")
    has_user = events["user_id"].is_valid()
    if events["problem"].null_count < len(events):
        at = pc.index(pc.and_(events["problem"].is_valid(), has_user), True).as_py()
        if at >= 0:
            raise InputError(f"{_NAME}, row {at} (counting from 0): {events['problem'][at]}. Correct or drop the row.")
    events = events.select(EVENT_VALUES)
    return events.filter(has_user) if events["user_id"].null_count else events
