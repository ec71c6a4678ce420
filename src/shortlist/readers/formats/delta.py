"""A user's Delta table, file by file, since Delta's own scan keeps no order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError
from shortlist.readers.formats.columnar import numbered_chunks, parquet_batches, table_of_batches
from shortlist.readers.table import Part, Table, runs_of
from shortlist.storage.locations import Location

_KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
}
_USUAL_COMPRESSION = 2


@dataclass(frozen=True)
class _DataFile:
    path: Location
    size: int
    partition: dict[str, Any]
    kept: pa.Array | None
    """Which rows are not deleted, if any is."""


def open_delta(path: Location) -> Table:
    """Open the table as it is now. Its files are read oldest first, so that appended rows come last."""
    schema, files = _current_version(path)

    def split(size: int) -> list[Part]:
        runs = runs_of(files, (file.size for file in files), size // _USUAL_COMPRESSION)
        return [partial(numbered_chunks, partial(_batches, schema, run)) for run in runs]

    return replace(table_of_batches(str(path), schema, partial(_batches, schema, files)), split=split)


def delta_bytes(path: Location) -> int:
    """The size of the table's current files."""
    return sum(file.size for file in _current_version(path)[1])


def _current_version(path: Location) -> tuple[pa.Schema, list[_DataFile]]:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    refusal = InputError(f"{path}: this Delta table is damaged or of a newer kind. Export it as Parquet.")
    try:
        if isinstance(path, Path):
            table = DeltaTable(path.resolve())
        else:
            table = DeltaTable(f"s3://{path.bucket}/{quote(path.key)}", storage_options=path.service.delta_options())
        features = set(table.protocol().reader_features or ())
        if features - _KNOWN_FEATURES:
            raise refusal
        schema = pa.schema(table.schema().to_arrow())
        actions = pa.table(table.get_add_actions())
        kept_rows = _kept_rows(pa.table(table.deletion_vectors())) if "deletionVectors" in features else {}
    except DeltaError:
        raise refusal from None
    except OSError:
        if isinstance(path, Path):
            raise
        raise InputError(
            f"{path}: the storage did not give this Delta table's log. Check what the AWS credentials may do in "
            "this bucket, and services.s3_region."
        ) from None
    files = actions.select({"path", "size_bytes", "modification_time", "partition"} & {*actions.column_names})
    return schema, [
        _DataFile(
            path / unquote(file["path"]).removeprefix("file:"),
            file["size_bytes"],
            file.get("partition") or {},
            kept_rows.get(_name(file["path"])),
        )
        for file in sorted(files.to_pylist(), key=lambda file: (file["modification_time"], unquote(file["path"])))
    ]


def _batches(schema: pa.Schema, files: Sequence[_DataFile]) -> Iterator[pa.RecordBatch]:
    for file in files:
        rows = (_as_declared(batch, schema, file.partition) for batch in parquet_batches(file.path))
        yield from rows if file.kept is None else _without_deleted(rows, file.kept)


def _kept_rows(vectors: pa.Table) -> dict[str, pa.Array]:
    """For each file that has deleted rows, by its name: which rows are kept."""
    files = zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    return {_name(uri.as_py()): pa.concat_arrays([kept.values]) for uri, kept in files}  # a slice pickles them all


def _name(uri: str) -> str:
    return unquote(uri.rpartition("/")[2])


def _without_deleted(batches: Iterator[pa.RecordBatch], kept: pa.Array) -> Iterator[pa.RecordBatch]:
    """`kept` may stop at the last deleted row."""
    for batch in batches:
        mask, kept = kept[: len(batch)].to_numpy(zero_copy_only=False), kept[len(batch) :]
        yield batch.filter(np.pad(mask, (0, len(batch) - len(mask)), constant_values=True))


def _as_declared(batch: pa.RecordBatch, schema: pa.Schema, partition: dict[str, Any]) -> pa.RecordBatch:
    stored = batch.to_struct_array()
    columns = [
        pa.repeat(pa.scalar(partition[field.name], field.type), len(batch))
        if field.name in partition
        else _column(stored, field)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema.names)


def _column(stored: pa.StructArray, field: pa.Field) -> pa.Array:
    """A field's values, found by its id or physical name if columns are mapped. Null if the file predates it."""
    mapping = field.metadata or {}
    ids = [(other.metadata or {}).get(b"PARQUET:field_id", b"") for other in stored.type]
    if (field_id := mapping.get(b"delta.columnMapping.id")) in ids:
        return _cast(stored.field(ids.index(field_id)), field.type)
    name = mapping.get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
    return _cast(stored.field(name), field.type) if name in stored.type.names else pa.nulls(len(stored), field.type)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_struct(kind):
        fields = [_column(values, field) for field in kind]
        return pa.StructArray.from_arrays(fields, kind.names, mask=values.is_null())
    if pa.types.is_list(kind) and pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(values.offsets, _cast(values.values, kind.value_type), mask=values.is_null())
    return values if pa.types.is_nested(kind) else values.cast(kind, safe=False)
