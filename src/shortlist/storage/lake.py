"""Delta tables in a folder or on S3, read and written as Arrow with no engine."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pyarrow as pa
from deltalake import (
    ColumnProperties,
    CommitProperties,
    DeltaTable,
    QueryBuilder,
    Schema,
    WriterProperties,
    write_deltalake,
)
from deltalake.exceptions import DeltaError
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem, SubTreeFileSystem

from shortlist.storage.list_tables import is_restricted, kind_of
from shortlist.storage.s3 import S3Folder

if TYPE_CHECKING:
    import pyarrow.dataset as ds

OWNER = "owner"
"""The file that ties the lake to its home."""
STAGING = "staging"
"""The folder of private files that last no longer than a run."""
_LOG, _DROPPED = "_delta_log", "_delta_log/dropped"
_TOMBSTONES, _NO_TIME, _USUAL_TIME = "delta.deletedFileRetentionDuration", "interval 0 seconds", "interval 1 week"
_SAME_ROWS = ("OPTIMIZE", "SET TBLPROPERTIES", "ADD COLUMN", "VACUUM START", "VACUUM END")
_LOG_RETENTION, _DEFAULT_LOG_DAYS = "delta.logRetentionDuration", 30
# Values that seldom repeat are slow to write through a dictionary, and no smaller.
_WRITING = WriterProperties(
    compression="SNAPPY",
    column_properties={
        "raw": ColumnProperties(dictionary_enabled=False, statistics_enabled="NONE"),
        **dict.fromkeys(("line", "row", "position"), ColumnProperties(encoding="DELTA_BINARY_PACKED")),
    },
)

type Note = Mapping[str, Any]
"""Facts stored with a commit, such as the versions that it was made from."""


@dataclass(frozen=True)
class BatchChanges:
    """The batches of a table that were written, replaced or removed since some version."""

    batches: set[int]
    added: set[int] | None
    """The same batches, if all the rows of that version are still as they were."""


@dataclass(frozen=True)
class Lake:
    """A home's Delta tables, by name."""

    root: Path | S3Folder
    pinned: Mapping[str, int | None] = field(default_factory=dict, compare=False)
    """Tables to read at an earlier version, or with None, to treat as absent."""

    def files(self) -> FileSystem:
        """The lake's files, by paths under its root. A lake is pickled for executors, which open it themselves."""
        if isinstance(self.root, S3Folder):
            return self.root.files()
        return SubTreeFileSystem(str(self.root), LocalFileSystem())

    def paths(self, folder: str, *, recursive: bool = False) -> list[str]:
        """The files in a folder of the lake, if there is such a folder."""
        found = self.files().get_file_info(FileSelector(folder, allow_not_found=True, recursive=recursive))
        return sorted(entry.path for entry in found if entry.is_file)

    def folders(self) -> list[str]:
        found = self.files().get_file_info(FileSelector("", allow_not_found=True))
        return sorted(entry.path for entry in found if not entry.is_file)

    def with_named_lists(self, tables: Collection[str]) -> list[str]:
        """Some tables, and those of the same kinds that named lists have in the lake, whatever the settings now say."""
        return [*tables, *(folder for folder in self.folders() if folder not in tables and kind_of(folder) in tables)]

    def exists(self, table: str) -> bool:
        if table in self.pinned:
            return self.pinned[table] is not None
        log = self.paths(f"{table}/{_LOG}")
        return f"{table}/{_DROPPED}" not in log and any(path.endswith(".json") for path in log)

    def version(self, table: str) -> int | None:
        return self._delta(table).version() if self.exists(table) else None

    def has_version(self, table: str, version: int) -> bool:
        """Whether the log and all the files of an earlier version are still there."""
        try:
            needed = pa.table(self._delta(table, version).get_add_actions())["path"].to_pylist()
        except DeltaError:
            return False
        return {f"{table}/{path}" for path in needed} <= set(self.paths(table, recursive=True))

    def history(self, table: str, limit: int | None = None) -> list[dict[str, Any]]:
        """Delta's record of each commit that is still in the log, latest first."""
        return list(self._delta(table).history(limit)) if self.exists(table) else []

    def notes(self, table: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each version that has a note, latest first."""
        commits = self._delta(table).history() if self.exists(table) else ()
        return (
            (commit["version"], json.loads(commit["userMetadata"])) for commit in commits if commit.get("userMetadata")
        )

    def note(self, table: str) -> dict[str, Any]:
        return next(self.notes(table), (0, {}))[1]

    def changes(self, table: str, since: int) -> BatchChanges | None:
        """By the `batches` in the notes of the commits after a version. None if a commit is gone or does not say."""
        count = self._delta(table).version() - since
        commits = self.history(table, count) if count > 0 else []
        writes = [commit for commit in commits if commit["operation"] not in _SAME_ROWS]
        named = [json.loads(commit.get("userMetadata") or "{}").get("batches") for commit in writes]
        if len(commits) != count or None in named:
            return None
        batches = {batch for some in named for batch in some}
        try:
            only_added = not batches or min(batches) > _last_batch(self._delta(table, since))
        except DeltaError:
            return None
        return BatchChanges(batches, batches if only_added else None)

    def rows(self, table: str) -> int:
        return self.dataset(table).count_rows() if self.exists(table) else 0

    def dataset(self, table: str, *, as_dictionary: Sequence[str] = ()) -> ds.Dataset:
        """The table's latest version. Repetitive text is far smaller and faster read `as_dictionary`."""
        import pyarrow.dataset as ds  # it imports pandas, which `select` can do without

        return self._delta(table).to_pyarrow_dataset(
            filesystem=SubTreeFileSystem(table, self.files()),
            parquet_read_options=ds.ParquetReadOptions(dictionary_columns=list(as_dictionary)),
        )

    def get(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table. To pick rows, use `select`: Arrow cannot filter on text in files that `compact` wrote."""
        return self.dataset(table).to_table(columns=None if columns is None else list(columns))

    def select(self, table: str, query: str) -> list[dict[str, Any]]:
        """The quickest way to a few rows: a query in SQL, in which the table is called `rows`."""
        found = QueryBuilder().register("rows", self._delta(table)).execute(query).read_all()
        return pa.RecordBatchReader.from_stream(found).read_all().to_pylist()

    def put(
        self,
        table: str,
        data: pa.Table | pa.RecordBatchReader,
        *,
        batches: Collection[int] | None = None,
        note: Note | None = None,
    ) -> None:
        """In one commit, replace the table, or only the rows of some `batches`. Repeating it changes nothing."""
        write = partial(write_deltalake, writer_properties=_WRITING, commit_properties=_noting(note) if note else None)
        if not self.exists(table):
            self.prepare(table)
            write(f"{self.root}/{table}", data, configuration=_properties(data.schema), storage_options=self._options())
            return
        delta = self._delta(table)
        if batches is None:
            write(delta, data, mode="overwrite", schema_mode="overwrite")
        elif min(batches) > _last_batch(delta):  # far quicker than looking for rows to replace
            write(delta, data, mode="append")
        else:
            write(delta, data, mode="overwrite", predicate=batch_predicate(batches))

    def ensure(self, table: str, schema: pa.Schema, partition_by: str | None = None) -> None:
        if not self.exists(table):
            self.prepare(table)
            DeltaTable.create(
                f"{self.root}/{table}",
                schema,
                partition_by=partition_by,
                configuration=_properties(schema),
                storage_options=self._options(),
            )

    def add_columns(self, table: str, schema: pa.Schema) -> None:
        """Give a table the columns of a schema that it lacks. They are null in its rows, and no file is rewritten."""
        if self.exists(table) and (new := [one for one in schema if one.name not in self.dataset(table).schema.names]):
            self._delta(table).alter.add_columns(Schema.from_arrow(pa.schema(new)).fields)

    def prepare(self, folder: str) -> None:
        """Make a folder with the rights of its zone. S3 has no folders, and leaves rights to the bucket's policy."""
        if isinstance(self.root, Path):
            (self.root / folder).mkdir(
                mode=0o700 if is_restricted(folder) or folder == STAGING else 0o777, exist_ok=True
            )

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A private folder, which goes when the block is left."""
        self.prepare(STAGING)
        self.files().create_dir(folder := f"{STAGING}/{uuid4().hex}")
        try:
            yield folder
        finally:
            self.remove_folder(folder)

    def delete(self, table: str, predicate: str) -> None:
        self._delta(table).delete(predicate)

    def restore(self, table: str, version: int, note: Note) -> None:
        """In one commit, make an earlier version the latest."""
        if version != self.version(table):
            self._delta(table).restore(version, commit_properties=_noting(note) if note else None)

    def drop(self, *tables: str) -> None:
        """Remove tables with all their history. S3 cannot rename, so a marker hides each until its files are gone."""
        files = self.files()
        for table in tables:
            if paths := self.paths(table, recursive=True):
                files.create_dir(f"{table}/{_LOG}")
                files.open_output_stream(marker := f"{table}/{_DROPPED}").close()
                self.remove_files(path for path in paths if path != marker)
            self.remove_folder(table)

    def rebuild(self, table: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        """Replace a table's rows with changed ones, and keep its note and none of its history.

        Readers see a whole table throughout. If this is cut short, history may remain until it is done again.
        """
        if not self.exists(table):
            self.drop(table)  # a first write that never committed leaves files too
            return
        rows, note = self.dataset(table), self.note(table)
        self.put(table, pa.RecordBatchReader.from_batches(rows.schema, map(change, rows.to_batches(batch_readahead=2))))
        delta = self._delta(table)
        kept_for = delta.metadata().configuration.get(_TOMBSTONES, _USUAL_TIME).replace(_NO_TIME, _USUAL_TIME)
        # The log will start from this checkpoint, which must not list removed files: their statistics can hold ids.
        delta.alter.set_table_properties({_TOMBSTONES: _NO_TIME})
        delta.create_checkpoint()
        first = delta.version()
        delta.alter.set_table_properties({_TOMBSTONES: kept_for}, commit_properties=_noting(note) if note else None)
        needed = (
            *(f"{table}/{path}" for path in pa.table(delta.get_add_actions())["path"].to_pylist()),
            *(f"{table}/{_LOG}/{start}" for start in ("_last_checkpoint", f"{first:020}.", f"{first + 1:020}.")),
        )
        self.remove_files(path for path in self.paths(table, recursive=True) if not path.startswith(needed))

    def recover(self) -> None:
        """Finish any `drop` whose process ended, and clear the staging folder."""
        self.drop(*(table for table in self.folders() if f"{table}/{_DROPPED}" in self.paths(f"{table}/{_LOG}")))
        self.remove_folder(STAGING)
        self.prepare(STAGING)

    def purge(self) -> None:
        """Make deletions final, on storage that keeps deleted files."""
        if isinstance(self.root, S3Folder):
            self.root.purge(OWNER)

    def remove_folder(self, folder: str) -> None:
        if self.files().get_file_info(folder).type == FileType.Directory:
            self.files().delete_dir(folder)

    def remove_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.files().delete_file(path)

    def retain(self, table: str, days: int, note: Note | None = None) -> int:
        """Make a version with the same rows that stays readable for `days` from now, however old those rows are."""
        delta = self._delta(table)
        delta.alter.set_table_properties(_retention(days), commit_properties=_noting(note) if note else None)
        delta.create_checkpoint()
        return delta.version()

    def compact(self, table: str) -> int:
        """Merge small files, and keep the table's note on its latest commit. Returns how many there were."""
        noting = _noting(note) if (note := self.note(table)) else None
        return self._delta(table).optimize.compact(commit_properties=noting)["numFilesRemoved"]

    def vacuum(self, table: str, days: int, keep: Collection[int] = ()) -> int:
        """Delete the files that no version of the last `days`, and none in `keep`, uses. Returns how many."""
        if not _retention(days).items() <= (_retention(0) | self._delta(table).metadata().configuration).items():
            self.retain(table, days, self.note(table))
        delta, keep = self._delta(table), [version for version in keep if self.has_version(table, version)]
        # Delta's own deletion would add commits, and the one with the table's note would then expire from the log.
        unused = delta.vacuum(days * 24, enforce_retention_duration=False, full=True, keep_versions=keep or None)
        self.remove_files(set(self.paths(table, recursive=True)) & {f"{table}/{path}" for path in unused})
        delta.create_checkpoint()
        delta.cleanup_metadata()
        return len(unused)

    def _delta(self, table: str, version: int | None = None) -> DeltaTable:
        version = self.pinned.get(table) if version is None else version
        return DeltaTable(f"{self.root}/{table}", version, storage_options=self._options())

    def _options(self) -> dict[str, str] | None:
        return self.root.service.delta_options() if isinstance(self.root, S3Folder) else None


def sql_text(value: str) -> str:
    """Text as an SQL expression, in hexadecimal digits so that no id can be taken for SQL."""
    return f"CAST(X'{value.encode(errors='replace').hex()}' AS VARCHAR)"


def _properties(schema: pa.Schema) -> dict[str, str]:
    """Statistics of the batch alone: others put ids in the log, and Sail misreads a column that they show constant."""
    return {"delta.dataSkippingStatsColumns": "batch"} if "batch" in schema.names else {}


def _retention(days: int) -> dict[str, str]:
    """Delta forgets removed files after a week, and commits after 30 days, unless told otherwise."""
    return {
        _TOMBSTONES: f"interval {max(days, 7)} days",
        _LOG_RETENTION: f"interval {max(days + 1, _DEFAULT_LOG_DAYS)} days",
    }


def _last_batch(delta: DeltaTable) -> float:
    files = pa.table(delta.get_add_actions(flatten=True))
    if not files.num_rows:
        return 0
    known = "max.batch" in files.column_names and not files["max.batch"].null_count
    return max(files["max.batch"].to_pylist()) if known else float("inf")


def _noting(note: Note) -> CommitProperties:
    return CommitProperties(custom_metadata={"userMetadata": json.dumps(note)})


def batch_predicate(batches: Collection[int]) -> str:
    return f"batch IN ({', '.join(str(int(batch)) for batch in sorted(batches))})"
