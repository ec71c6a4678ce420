"""Parquet, Arrow files and Delta tables."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from shortlist.errors import InputError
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
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            for batch in file.iter_batches(min(CHUNK_ROWS, 1 + _CHUNK_BYTES // max(row_bytes, 1))):
                for key, value in partitions.items():
                    batch = batch.append_column(key, pa.repeat("" if value == _NULL_PARTITION else value, len(batch)))
                yield batch

    return _table(name, pa.schema([*schema, *(pa.field(key, pa.string()) for key in partitions)]), batches)


def open_feather(name: str, path: Path) -> Table:
    def batches() -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(path)) as stream:
            file = pa.ipc.open_file(stream)
            for at in range(file.num_record_batches):
                yield from pa.Table.from_batches([file.get_batch(at)]).to_batches(CHUNK_ROWS)

    with pa.OSFile(str(path)) as stream:
        return _table(name, pa.ipc.open_file(stream).schema, batches)


def open_delta(path: Path) -> Table:
    """The table as it is now. Its files are read oldest first, so that appended rows come last."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(path.resolve())
        protocol = table.protocol()
        if protocol.min_reader_version > 1 and protocol.reader_features != ["timestampNtz"]:
            # Only Delta's own scan knows deletion vectors and renamed columns. One partition keeps its order fixed.
            scan = partial(table.scan, session_config={"datafusion.execution.target_partitions": "1"})
            return _table(str(path), pa.schema(scan().schema), partial(_on_own_thread, scan))
        dataset = table.to_pyarrow_dataset(filesystem=SubTreeFileSystem(str(path.resolve()), LocalFileSystem()))
        added = pa.table(table.get_add_actions()).select(["path", "modification_time"]).to_pydict()
    except DeltaError:
        raise InputError(f"{path}: this Delta table is damaged or of a newer kind. Export it as Parquet.") from None
    age = {Path(file).name: time for file, time in zip(added["path"], added["modification_time"], strict=True)}
    files = sorted(dataset.get_fragments(), key=lambda file: (age.get(Path(file.path).name, 0), file.path))

    def batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            yield from file.to_batches(schema=dataset.schema, batch_size=CHUNK_ROWS, batch_readahead=1)

    return _table(str(path), dataset.schema, batches)


def _on_own_thread(scan: Callable[[], object]) -> Iterator[pa.RecordBatch]:
    """Delta's reader panics on a thread of Delta's writer, which is where an ingest asks for rows."""
    with ThreadPoolExecutor(1) as thread:
        batches = thread.submit(lambda: iter(pa.RecordBatchReader.from_stream(scan()))).result()
        while (batch := thread.submit(next, batches, None).result()) is not None:
            yield batch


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


def _table(name: str, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> Table:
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
