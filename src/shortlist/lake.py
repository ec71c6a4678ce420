"""Delta tables in a folder: read and written through Spark, or directly as Arrow with no engine."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import CommitProperties, DeltaTable, write_deltalake
from pyarrow.fs import FileSystem, LocalFileSystem, SubTreeFileSystem

from shortlist.schema import RESTRICTED

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_REBUILT, _RETIRED = ".rebuilt", ".retired"

Note = Mapping[str, Any]
"""Facts stored with a commit, such as the versions that it was made from."""


@dataclass(frozen=True)
class Lake:
    root: Path

    def files(self) -> FileSystem:
        """The lake's files, by paths under its root. A lake is pickled for executors, which open it themselves."""
        return SubTreeFileSystem(str(self.root), LocalFileSystem())

    def exists(self, table: str) -> bool:
        return next((self.root / table / "_delta_log").glob("*.json"), None) is not None

    def version(self, table: str) -> int | None:
        return self._delta(table).version() if self.exists(table) else None

    def notes(self, table: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each version that has a note, latest first."""
        commits = self._delta(table).history() if self.exists(table) else ()
        return (
            (commit["version"], json.loads(commit["userMetadata"])) for commit in commits if commit.get("userMetadata")
        )

    def note(self, table: str) -> dict[str, Any]:
        return next(self.notes(table), (0, {}))[1]

    def rows(self, table: str) -> int:
        return self.dataset(table).count_rows() if self.exists(table) else 0

    def dataset(self, table: str, *, as_dictionary: Sequence[str] = ()) -> ds.Dataset:
        """The table's latest version. Repetitive text is far smaller and faster read `as_dictionary`."""
        return self._delta(table).to_pyarrow_dataset(
            filesystem=SubTreeFileSystem(str(self.root / table), LocalFileSystem()),
            parquet_read_options=ds.ParquetReadOptions(dictionary_columns=list(as_dictionary)),
        )

    def get(self, table: str, columns: Sequence[str] | None = None, where: ds.Expression | None = None) -> pa.Table:
        return self.dataset(table).to_table(columns=None if columns is None else list(columns), filter=where)

    def put(
        self,
        table: str,
        data: pa.Table | pa.RecordBatchReader,
        *,
        batches: Collection[int] | None = None,
        note: Note | None = None,
    ) -> None:
        """In one commit, replace the table, or only the rows of some `batches`. Repeating it changes nothing."""
        noting = _noting(note) if note else None
        if not self.exists(table):
            write_deltalake(self.folder(table), data, configuration=_properties(data.schema), commit_properties=noting)
            return
        delta = self._delta(table)
        if batches is None:
            write_deltalake(delta, data, mode="overwrite", schema_mode="overwrite", commit_properties=noting)
        elif min(batches) > _last_batch(delta):  # far quicker than looking for rows to replace
            write_deltalake(delta, data, mode="append", commit_properties=noting)
        else:
            write_deltalake(delta, data, mode="overwrite", predicate=_among(batches), commit_properties=noting)

    def ensure(self, table: str, schema: pa.Schema) -> None:
        if not self.exists(table):
            DeltaTable.create(self.folder(table), schema, configuration=_properties(schema))

    def folder(self, table: str) -> Path:
        """The table's folder, made with the rights of its zone."""
        folder = self.root / table
        folder.mkdir(mode=0o700 if table in RESTRICTED else 0o777, exist_ok=True)
        return folder

    def delete(self, table: str, predicate: str) -> None:
        self._delta(table).delete(predicate)

    def restore(self, table: str, version: int, note: Note) -> None:
        """In one commit, make an earlier version the latest."""
        if version != self.version(table):
            self._delta(table).restore(version, commit_properties=_noting(note))

    def drop(self, *tables: str) -> None:
        """Remove tables with all their history."""
        for table in tables:
            if (self.root / table).exists():
                rmtree(self._retire(table))

    def rebuild(self, table: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        """Replace a table with a changed copy that has its note and none of its history."""
        if not self.exists(table):
            return
        rows, draft = self.dataset(table), f"{table}{_REBUILT}"
        self.drop(draft)
        (self.root / draft).mkdir(mode=0o700)
        changed = pa.RecordBatchReader.from_batches(rows.schema, map(change, rows.to_batches(batch_readahead=2)))
        self.put(draft, changed, note=self.note(table))
        self._retire(table)
        self.recover()

    def recover(self) -> None:
        """Finish what `rebuild` or `drop` was doing when its process ended."""
        for draft in self.root.glob(f"*{_REBUILT}"):
            table = draft.with_name(draft.name.removesuffix(_REBUILT))
            rmtree(draft) if table.exists() else draft.rename(table)
        for retired in self.root.glob(f"*{_RETIRED}"):
            rmtree(retired)

    def _retire(self, table: str) -> Path:
        """In one step, so that no reader meets half a table."""
        return (self.root / table).rename(self.root / f"{table}{_RETIRED}")

    def compact(self, table: str, retention_hours: int) -> tuple[int, int]:
        """Merge small files, then delete those unused for the retention period. Returns both counts."""
        delta = self._delta(table)
        merged = delta.optimize.compact()["numFilesRemoved"]
        deleted = delta.vacuum(retention_hours, dry_run=False, enforce_retention_duration=False, full=True)
        delta.create_checkpoint()
        delta.cleanup_metadata()
        return merged, len(deleted)

    def _delta(self, table: str) -> DeltaTable:
        return DeltaTable(self.root / table)


@dataclass(frozen=True)
class SparkLake:
    """The lake as an engine sees it."""

    lake: Lake
    spark: "SparkSession"
    location: str
    """The lake's root, in a form that the engine can open."""

    def read(self, table: str) -> "DataFrame":
        return self.spark.read.format("delta").load(f"{self.location}/{table}")

    def write(
        self, table: str, frame: "DataFrame", *, batches: Collection[int] | None = None, note: Note | None = None
    ) -> None:
        """As `Lake.put`. With `batches`, the table must exist."""
        self.lake.folder(table)
        options = {"overwriteSchema": "true"} if batches is None else {"replaceWhere": _among(batches)}
        if note:
            options["userMetadata"] = json.dumps(note)
        frame.write.format("delta").mode("overwrite").options(**options).save(f"{self.location}/{table}")

    @contextmanager
    def staged(self, name: str, table: pa.Table) -> Iterator["DataFrame"]:
        """Hand a table of any size to the engine, as a private file under the lake."""
        import pyarrow.parquet as pq

        folder = self.lake.root / "staging"
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / name).mkdir(exist_ok=True)
        try:
            pq.write_table(table, folder / name / "rows.parquet", store_schema=False, row_group_size=1 << 19)
            yield self.spark.read.parquet(f"{self.location}/staging/{name}")
        finally:
            rmtree(folder / name)


def _properties(schema: pa.Schema) -> dict[str, str]:
    """Statistics of the batch alone: others put ids in the log, and Sail misreads a column that they show constant."""
    return {"delta.dataSkippingStatsColumns": "batch"} if "batch" in schema.names else {}


def _last_batch(delta: DeltaTable) -> float:
    files = pa.table(delta.get_add_actions(flatten=True))
    if not files.num_rows:
        return 0
    known = "max.batch" in files.column_names and not files["max.batch"].null_count
    return max(files["max.batch"].to_pylist()) if known else float("inf")


def _noting(note: Note) -> CommitProperties:
    return CommitProperties(custom_metadata={"userMetadata": json.dumps(note)})


def _among(batches: Collection[int]) -> str:
    return f"batch IN ({', '.join(str(int(batch)) for batch in sorted(batches))})"
