"""Parquet and Arrow files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shortlist.readers.table import CHUNK_ROWS, Chunk, Part, Table, runs_of, to_mask
from shortlist.storage.locations import Location

_CHUNK_BYTES = 16 * 2**20
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(name: str, path: Location) -> Table:
    """Open a Parquet file. The columns that an export keeps in its folders' names (`date=2024-01-31`) are put back."""
    with _opened(path) as stream, pq.ParquetFile(stream) as file:
        schema, metadata = file.schema_arrow, file.metadata
    folders = takewhile(lambda folder: "=" in folder, reversed(path.absolute().parts[:-1]))
    partitions = {key: unquote(value) for key, value in (folder.split("=", 1) for folder in folders)}
    partitions = {key: value for key, value in partitions.items() if key not in schema.names}
    batches = partial(_with_partitions, path, partitions)

    def split(size: int) -> list[Part]:
        groups = range(metadata.num_row_groups)
        runs = runs_of(groups, (metadata.row_group(group).total_byte_size for group in groups), size)
        return [partial(numbered_chunks, partial(batches, run)) for run in runs]

    schema = pa.schema([*schema, *(pa.field(key, pa.string()) for key in partitions)])
    return replace(table_of_batches(name, schema, batches), split=split)


def _with_partitions(
    path: Location, partitions: dict[str, str], row_groups: Sequence[int] | None = None
) -> Iterator[pa.RecordBatch]:
    for batch in parquet_batches(path, row_groups):
        for key, value in partitions.items():
            batch = batch.append_column(key, pa.repeat("" if value == _NULL_PARTITION else value, len(batch)))
        yield batch


def parquet_batches(path: Location, row_groups: Sequence[int] | None = None) -> Iterator[pa.RecordBatch]:
    with _opened(path) as stream, pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        yield from file.iter_batches(min(CHUNK_ROWS, 1 + _CHUNK_BYTES // max(row_bytes, 1)), row_groups)


def open_feather(name: str, path: Location) -> Table:
    def batches() -> Iterator[pa.RecordBatch]:
        with _opened(path) as stream:
            file = pa.ipc.open_file(stream)
            for at in range(file.num_record_batches):
                yield from pa.Table.from_batches([file.get_batch(at)]).to_batches(CHUNK_ROWS)

    with _opened(path) as stream:
        return table_of_batches(name, pa.ipc.open_file(stream).schema, batches)


def _opened(path: Location) -> AbstractContextManager[Any]:
    """Arrow reads its own kind of file without Python's lock."""
    return pa.OSFile(str(path)) if isinstance(path, Path) else path.open("rb")


def plain_cells(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, of its values' own type."""
    if pa.types.is_dictionary(cells.type):
        if isinstance(cells, pa.ChunkedArray):
            return plain_cells(pa.chunked_array(map(plain_cells, cells.chunks)) if cells.num_chunks else pa.nulls(0))
        values = cells.dictionary
        return (values.cast(pa.string()) if pa.types.is_string_view(values.type) else values).take(cells.indices)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.string())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def table_of_batches(name: str, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> Table:
    return Table(name, schema.empty_table().flatten().column_names, partial(numbered_chunks, batches))


def numbered_chunks(batches: Callable[[], Iterable[pa.RecordBatch]]) -> Iterator[Chunk]:
    """Batches as chunks, with rows numbered from 1. Rows of nothing but nulls are passed over."""
    row = 1
    for batch in batches():
        cells = [plain_cells(column) for column in pa.table(batch).flatten().columns]
        rows = np.arange(row, row + len(batch))
        row += len(batch)
        if all(column.null_count for column in cells):
            filled = to_mask(reduce(pc.or_, (column.is_valid() for column in cells)))
            rows, cells = rows[filled], [column.filter(filled) for column in cells]
        yield Chunk(rows, cells, last_line=row - 1)
