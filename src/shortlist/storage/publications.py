"""The `publications` table: which model and which table versions make up each published list, now and before.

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

from shortlist.config.list_names import DEFAULT_LIST
from shortlist.storage.lake import Lake
from shortlist.storage.list_tables import published_tables
from shortlist.storage.schema import MOMENT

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
    """Its number, counted from 1 over all the lists."""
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
    list: str = DEFAULT_LIST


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

    def live(self, list_name: str = DEFAULT_LIST) -> Publication | None:
        return next((row for row in self.all_live if row.list == list_name), None)

    @property
    def all_live(self) -> list[Publication]:
        return [row for row in self.rows if row.status == "live"]

    @property
    def pending(self) -> Publication | None:
        """Lists are published one after another, so there is one at most."""
        return next((row for row in self.rows if row.status == "pending"), None)

    @property
    def next_number(self) -> int:
        return max((row.publication for row in self.rows), default=0) + 1

    def numbered(self, number: int | None) -> Publication | None:
        return next((row for row in self.rows if row.publication == number), None)

    def live_lake(self) -> Lake:
        """The lake without what a pending publication has written."""
        return replace(self.lake, pinned=self._live_versions(self.pending.list)) if self.pending else self.lake

    @contextmanager
    def publishing(self, new: Publication, retention_days: int) -> Iterator[None]:
        """Make `new` live once the block has written its list's tables, or undo it if the block fails."""
        if live := self.live(new.list):
            live.versions = {table: self.lake.retain(table, retention_days) for table in self.latest_versions(new.list)}
        self.rows.append(new)
        self.save()
        try:
            yield
        except BaseException:
            self.undo()
            raise
        new.status, new.versions, new.published = "live", self.latest_versions(new.list), datetime.now(UTC)
        if live:
            live.status, live.replaced = "replaced", new.published
        self.save()

    def undo(self) -> None:
        """Put the tables back as they were before a pending publication, and remove its row."""
        if not (pending := self.pending):
            return
        for table, version in self._live_versions(pending.list).items():
            if version is None:
                self.lake.drop(table)
            else:
                self.lake.restore(table, version, {})
        self.rows.remove(pending)
        self._save_with_latest_versions()

    def expire(self, before: datetime) -> None:
        """Remove the publications that were replaced before a time. No rollback reaches them afterwards."""
        self.rows = [row for row in self.rows if not (row.replaced and row.replaced < before)]
        self._save_with_latest_versions()

    def remove_list(self, list_name: str) -> None:
        self.rows = [row for row in self.rows if row.list != list_name]
        self._save_with_latest_versions()

    def _live_versions(self, list_name: str) -> dict[str, int | None]:
        versions = live.versions if (live := self.live(list_name)) else {}
        return {table: versions.get(table) for table in published_tables(list_name)}

    def _save_with_latest_versions(self) -> None:
        for live in self.all_live:
            live.versions = self.latest_versions(live.list)
        if self.lake.exists(_TABLE):
            self.save()

    def latest_versions(self, list_name: str = DEFAULT_LIST) -> dict[str, int]:
        versions = {table: self.lake.version(table) for table in published_tables(list_name)}
        return {table: version for table, version in versions.items() if version is not None}
