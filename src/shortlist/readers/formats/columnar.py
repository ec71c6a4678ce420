"""Parquet and Arrow files."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shortlist.readers.table import CHUNK_ROWS, Chunk, Table, to_mask

_CHUNK_BYTES = 16 * 2**20
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(name: str, path: Path) -> Table:
    """The columns that a partitioned export keeps in its folders' names (`date=2024-01-31`) are put back."""
    with pq.ParquetFile(path) as file:
        schema = file.schema_arrow
    folders = takewhile(lambda folder: "=" in folder, reversed(path.absolute().parent.parts))
    partitions = {key: unquote(value) for key, value in (folder.split("=", 1) for folder in folders)}
    partitions = {key: value for key, value in partitions.items() if key not in schema.names}

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in parquet_batches(path):
            for key, value in partitions.items():
                batch = batch.append_column(key, pa.repeat("" if value == _NULL_PARTITION else value, len(batch)))
            yield batch

    return table_of_batches(name, pa.schema([*schema, *(pa.field(key, pa.string()) for key in partitions)]), batches)


def parquet_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        yield from file.iter_batches(min(CHUNK_ROWS, 1 + _CHUNK_BYTES // max(row_bytes, 1)))


def open_feather(name: str, path: Path) -> Table:
    def batches() -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(path)) as stream:
            file = pa.ipc.open_file(stream)
            for at in range(file.num_record_batches):
                yield from pa.Table.from_batches([file.get_batch(at)]).to_batches(CHUNK_ROWS)

    with pa.OSFile(str(path)) as stream:
        return table_of_batches(name, pa.ipc.open_file(stream).schema, batches)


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
    def read() -> Iterator[Chunk]:
        row = 1
        for batch in batches():
            cells = [plain_cells(column) for column in pa.table(batch).flatten().columns]
            rows = np.arange(row, row + len(batch))
            row += len(batch)
            if all(column.null_count for column in cells):
                filled = to_mask(reduce(pc.or_, (column.is_valid() for column in cells)))
                rows, cells = rows[filled], [column.filter(filled) for column in cells]
            yield Chunk(rows, cells)

    return Table(name, schema.empty_table().flatten().column_names, read)
