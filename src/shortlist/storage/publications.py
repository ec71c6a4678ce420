"""The `publications` table: which model and which table versions make up the published lists, now and before.

A publication is entered as `pending` before any of its tables is written, and becomes `live` after the last.
One that a crash left pending is undone.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Self

import pyarrow as pa

from shortlist.storage.lake import Lake
from shortlist.storage.schema import MOMENT, PUBLISHED

type Action = Literal["run", "refresh", "rollback"]

_TABLE = "publications"
_SCHEMA = pa.schema(
    {
        "publication": pa.int64(),
        **dict.fromkeys(("list", "status", "action", "model"), pa.string()),
        "model_version": pa.int64(),
        "rules": pa.string(),
        "versions": pa.map_(pa.string(), pa.int64()),
        "previous": pa.int64(),
        **dict.fromkeys(("published", "replaced"), MOMENT),
        **dict.fromkeys(("run", "details"), pa.string()),
    }
)


@dataclass
class Publication:
    """One row of the `publications` table."""

    publication: int
    """Its number, counted from 1."""
    action: Action
    model: str
    model_version: int
    rules: str
    """A digest of the rules that the lists obey."""
    details: dict[str, Any]
    """What a refresh or a rollback needs to know of the model."""
    previous: int | None = None
    """The publication that a rollback goes back to."""
    versions: dict[str, int] = field(default_factory=dict)
    """The Delta version of each of its tables."""
    status: Literal["pending", "live", "replaced"] = "pending"
    published: datetime = field(default_factory=lambda: datetime.now(UTC))
    replaced: datetime | None = None
    run: str = ""
    """The Dagster run that made it."""
    list: str = "default"


@dataclass
class Publications:
    """The `publications` table in memory."""

    lake: Lake
    rows: list[Publication]

    @classmethod
    def open(cls, lake: Lake) -> Self:
        rows = lake.select(_TABLE, "SELECT * FROM rows ORDER BY publication") if lake.exists(_TABLE) else []
        for row in rows:
            row.update(versions=dict(row["versions"]), details=json.loads(row["details"]))
        return cls(lake, [Publication(**row) for row in rows])

    @staticmethod
    def has_pending(lake: Lake) -> bool:
        """Quicker than `open` in a new process, where Arrow would import pandas to read the times."""
        return lake.exists(_TABLE) and bool(lake.select(_TABLE, "SELECT status FROM rows WHERE status = 'pending'"))

    def save(self) -> None:
        rows = [asdict(row) | {"details": json.dumps(row.details)} for row in self.rows]
        self.lake.put(_TABLE, pa.Table.from_pylist(rows, _SCHEMA))

    @property
    def live(self) -> Publication | None:
        return next((row for row in self.rows if row.status == "live"), None)

    @property
    def pending(self) -> Publication | None:
        return next((row for row in self.rows if row.status == "pending"), None)

    @property
    def next_number(self) -> int:
        return max((row.publication for row in self.rows), default=0) + 1

    def numbered(self, number: int | None) -> Publication | None:
        return next((row for row in self.rows if row.publication == number), None)

    def live_lake(self) -> Lake:
        """The lake without what a pending publication has written."""
        if not self.pending:
            return self.lake
        versions = self.live.versions if self.live else {}
        return replace(self.lake, pinned={table: versions.get(table) for table in PUBLISHED})

    @contextmanager
    def publishing(self, new: Publication, retention_days: int) -> Iterator[None]:
        """Make `new` live once the block has written the published tables, or undo it if the block fails."""
        if live := self.live:
            live.versions = {table: self.lake.retain(table, retention_days) for table in self.latest_versions()}
        self.rows.append(new)
        self.save()
        try:
            yield
        except BaseException:
            self.undo()
            raise
        new.status, new.versions, new.published = "live", self.latest_versions(), datetime.now(UTC)
        if live:
            live.status, live.replaced = "replaced", new.published
        self.save()

    def undo(self) -> None:
        """Put the tables back as they were before a pending publication, and remove its row."""
        if not (pending := self.pending):
            return
        for table in PUBLISHED:
            if self.live and table in self.live.versions:
                self.lake.restore(table, self.live.versions[table], {})
            else:
                self.lake.drop(table)
        self.rows.remove(pending)
        self._save_with_latest_versions()

    def expire(self, before: datetime) -> None:
        """Remove the publications that were replaced before a time. No rollback reaches them afterwards."""
        self.rows = [row for row in self.rows if not (row.replaced and row.replaced < before)]
        self._save_with_latest_versions()

    def _save_with_latest_versions(self) -> None:
        if self.live:
            self.live.versions = self.latest_versions()
        if self.lake.exists(_TABLE):
            self.save()

    def latest_versions(self) -> dict[str, int]:
        return {table: version for table in PUBLISHED if (version := self.lake.version(table)) is not None}
