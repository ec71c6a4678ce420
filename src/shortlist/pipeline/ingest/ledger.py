"""The record of every file that was offered, and of what became of it.

The ledger states intent before a table changes and the outcome after. Each table write in
between replaces whole batches, so a run that follows a crash can simply do it again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, Field

from shortlist.storage.lake import Lake
from shortlist.storage.schema import MOMENT

Status = Literal["landed", "loaded", "refused", "held", "retried", "replaced", "withdrawing", "withdrawn"]
"""A `landed` file is in `raw_interactions`, and is yet to be validated."""
TURNED_AWAY: tuple[Status, ...] = ("refused", "held")
FATES = ("kept", "already_loaded", "guests", "forgotten", "set_aside")
"""The counts of a `Load` that add up to its rows."""
PROVED_FORMATS = ("date_order", "decimal")
"""Settings that one file can prove, and that then decide what another leaves ambiguous."""
Repeats = Literal["keep", "skip timed", "skip", "keyed"]


class Details(BaseModel):
    """What later loads need to know about this one."""

    path: str = ""
    size: int = 0
    stamp: str = ""
    """Changes whenever the file does, which saves hashing an untouched file again."""
    settings: str = ""
    """A digest of the settings in force. A refused file in the inbox is tried again when they change."""
    mapping: dict[str, str] = Field(default_factory=dict)
    learned: dict[str, Any] = Field(default_factory=dict)
    first_row: str = ""
    checksum: str = ""
    """Of all rows in order, whatever the container."""
    digest: str = ""
    """What format 1 kept in place of `checksum`."""
    begins_with: list[int] = Field(default_factory=list)
    """The batches whose rows are this file's first rows."""
    continues: int | None = None
    skip: int = 0
    """How many leading rows the batch that it continues had."""
    replaces: list[int] = Field(default_factory=list)
    beside: list[int] = Field(default_factory=list)
    """Loaded batches that were named again, unchanged, together with this file."""
    retries: int | None = None
    refused_by: str = ""
    """The suite of expectations that refused it, if one did."""
    undone_by: int | None = None
    """For a named file of attributes, the Delta version that its table had before."""
    awaits_events: bool = False
    """For a named file of attributes, that the events named with it are yet to be validated."""
    insisted: bool = False
    """It was named with --reload, so it is not held for being unlike earlier files."""
    respelt: bool = False
    """It spells known ids otherwise. Later files are compared with it, and not with those before."""
    repeats: Repeats = "keep"
    """What happens to rows that an earlier batch has too."""
    mean_rating: float | None = None
    mean_amount: float | None = None
    first_time: int | None = None
    last_time: int | None = None
    warnings: list[str] = Field(default_factory=list)


class Load(BaseModel):
    """One file. Once it is decided, `rows = kept + already_loaded + guests + forgotten + set_aside`."""

    batch: int
    table: Literal["interactions", "items", "users"] = "interactions"
    file: str
    status: Status = "landed"
    rows: int = 0
    kept: int = 0
    already_loaded: int = 0
    guests: int = 0
    forgotten: int = 0
    set_aside: int = 0
    reason: str = ""
    sha256: str = ""
    received: datetime = Field(default_factory=lambda: datetime.now(UTC))
    run: str = ""
    details: Details = Field(default_factory=Details)

    def turn_away(self, status: Literal["refused", "held"], reason: str) -> None:
        self.status, self.reason = status, reason
        self.kept, self.already_loaded, self.guests, self.set_aside = 0, 0, 0, self.rows - self.forgotten

    def describe(self) -> str:
        if self.status != "loaded":
            return self.reason or f"{self.file}: {self.status}"
        others = {
            "already loaded": self.already_loaded,
            "without a customer": self.guests,
            "of forgotten customers": self.forgotten,
            "set aside": self.set_aside,
        }
        parts = [f"{self.kept:,} kept", *(f"{count:,} {fate}" for fate, count in others.items() if count)]
        return f"{self.file}: {self.rows:,} rows read, {', '.join(parts)}"


_KINDS: dict[Any, pa.DataType] = {int: pa.int64(), datetime: MOMENT}
_SCHEMA = pa.schema({name: _KINDS.get(field.annotation, pa.string()) for name, field in Load.model_fields.items()})


@dataclass
class Ledger:
    """The `ledger` table in memory: a `Load` for each batch, in order."""

    lake: Lake
    loads: list[Load]

    @classmethod
    def open(cls, lake: Lake) -> Self:
        rows = lake.get("ledger").sort_by("batch").to_pylist() if lake.exists("ledger") else []
        return cls(lake, [Load(**row | {"details": Details.model_validate_json(row["details"])}) for row in rows])

    def save(self) -> None:
        rows = [load.model_dump() | {"details": load.details.model_dump_json()} for load in self.loads]
        self.lake.put("ledger", pa.Table.from_pylist(rows, _SCHEMA))

    @property
    def next_batch(self) -> int:
        return self.loads[-1].batch + 1 if self.loads else 1

    def __getitem__(self, batch: int) -> Load:
        return self.loads[batch - 1]

    def having(self, *statuses: Status, table: str = "interactions") -> list[Load]:
        return [load for load in self.loads if load.table == table and load.status in statuses]

    def hashes_by_stamp(self) -> dict[str, str]:
        """The hash of each file as it was. One that could not be read has only its stamp, and is left out."""
        return {load.details.stamp: load.sha256 for load in self.loads if load.sha256 != load.details.stamp}

    def with_content(self, sha256: str, table: str) -> Load | None:
        return next((load for load in reversed(self.loads) if (load.sha256, load.table) == (sha256, table)), None)

    def origin(self, load: Load) -> int:
        """The batch with which a file that has grown was first loaded."""
        while load.details.continues is not None:
            load = self[load.details.continues]
        return load.batch

    def whole_file(self, load: Load) -> list[Load]:
        """The loads of one file as it grew, and its copies that added nothing."""
        family = [other for other in self.having("loaded", "landed") if self.origin(other) == self.origin(load)]
        own = [other for other in family if other.file == load.file or other.batch == load.batch]
        return own + [
            o for o in family if o not in own and o.details.continues in batches(own) and o.rows == o.details.skip
        ]

    def continuation(self, loads: list[Load]) -> Load | None:
        """A file of another name that begins with the rows of these, and would lose them if they went."""
        others = (other for other in self.having("loaded", "landed") if other not in loads)
        return next((other for other in others if other.details.continues in batches(loads)), None)


def batches(loads: Iterable[Load]) -> set[int]:
    return {load.batch for load in loads}
