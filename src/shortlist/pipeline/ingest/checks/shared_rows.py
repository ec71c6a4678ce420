"""What new files have in common with each other and with loaded ones."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from shortlist.pipeline.ingest.ledger import Load
from shortlist.pipeline.ingest.passes import passes, sample_of
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.near_repeats import ZONE_STEP, near_repeats
from shortlist.spark_jobs.repeats import DAY, MINUTE, event_id_use, rows_within, shared_rows

NEARLY_ALL = 0.9
_FEWEST_NEAR_REPEATS = 3


@dataclass(frozen=True)
class Matches:
    """Some of the counts that a query returned for one file."""

    groups: list[Row]

    def __bool__(self) -> bool:
        return bool(self.groups)

    def count(self, column: str = "rows") -> int:
        return sum(group[column] for group in self.groups)

    def span(self, suffix: str = "") -> tuple[int, int] | None:
        ends = [end for group in self.groups for side in ("first", "last") if (end := group[side + suffix]) is not None]
        return (min(ends), max(ends)) if ends else None


class SharedRows:
    """Each query runs once for all the new files, and only on files whose times are near."""

    def __init__(
        self, work: Workspace, new: list[Load], loaded: list[Load], rows_of: Callable[[list[Load]], DataFrame]
    ) -> None:
        self.work, self.new, self.loaded, self.rows_of = work, new, loaded, rows_of

    def matches(self, load: Load, others: Collection[int], *, identical: bool) -> Matches:
        """Its rows that other batches have too, with the same values or with any."""
        own = (row for row in self._shared if row["identical"] == identical and load.batch in row["batches"])
        return Matches([row for row in own if any(batch in others for batch in row["batches"])])

    @property
    def ids_are_unique(self) -> bool:
        """Whether an event id names one row, and not an order."""
        return not self._id_use.count("shared")

    def re_export(self, load: Load, others: Collection[int]) -> tuple[str, int] | None:
        """How the file differs, and from which batch, if it has other batches' rows in another zone or precision."""
        by_offset: dict[int | None, list[Row]] = defaultdict(list)
        own = [row for row in self._near[load.batch] if row["other"] in others]
        for row in own:
            if not row["repeat"]:
                by_offset[row["offset"]].append(row)
        repeats = Matches([row for row in own if row["repeat"] and row["offset"] == 0]).count()
        found = {offset: Matches(rows) for offset, rows in by_offset.items()}
        # Customers who have one item over and over match at any offset, also at those that are no time zone's.
        by_chance = max((found[offset].count() for offset in found if offset and offset % ZONE_STEP), default=0)
        for offset, matches in sorted(found.items(), key=lambda entry: (-entry[1].count(), entry[0] is None)):
            evidence = matches.count("moments" if offset else "rows")
            is_enough = evidence >= _FEWEST_NEAR_REPEATS or matches.count("identified")
            stands_out = not offset or by_chance < NEARLY_ALL * matches.count()
            if is_enough and stands_out and self._is_a_period(load, matches, offset, repeats):
                return _difference(offset), max(row["other"] for row in matches.groups)
        return None

    def _is_a_period(self, load: Load, matches: Matches, offset: int | None, repeats: int) -> bool:
        """Whether the matches are most of the file's other rows, or nearly all of its rows in their period."""
        count, most = matches.count(), self.work.settings.ingest.max_overlap
        [sampled] = rows_within(
            sample_of(self.work, self.rows_of, [load]), {load.batch: matches.span() or (0, 0)}
        ).collect()
        # A date's other rows may be from hours that the earlier file did not reach.
        needed = most if offset is None else NEARLY_ALL
        in_period = count + (repeats if offset == 0 else 0)
        return count >= most * (sampled["rows"] - repeats) or in_period >= needed * sampled["within"]

    @cached_property
    def _shared(self) -> list[Row]:
        new, loaded = self._neighbours(0)
        found: list[Row] = []
        for own in passes(self.work, _size(new), "user_id") if new else ():
            rows = self.rows_of(new).where(own), self.rows_of(loaded).where(own)
            found += shared_rows(*rows, self._ids_restart).collect()
        return found

    @cached_property
    def _near(self) -> dict[int, list[Row]]:
        new, loaded = self._neighbours(DAY)
        found: dict[int, list[Row]] = defaultdict(list)
        if new:
            sampled, zone = sample_of(self.work, self.rows_of, new), self.work.settings.source.time_zone or "UTC"
            for own in passes(self.work, _size(new), "user_id"):
                old = self.rows_of(new[:-1] + loaded).where(own & _around(new))
                for row in near_repeats(sampled.where(own), old, zone, self._ids_restart).collect():
                    found[row["batch"]].append(row)
        return found

    @property
    def _ids_restart(self) -> bool:
        return bool(self._id_use.count("restart"))

    @cached_property
    def _id_use(self) -> Matches:
        new, loaded = ([o for o in loads if "event_id" in o.details.mapping] for loads in self._neighbours(DAY))
        shares = passes(self.work, _size(new + loaded), "event_id") if new else []
        return Matches([row for own in shares for row in event_id_use(self.rows_of(new + loaded).where(own)).collect()])

    def _neighbours(self, margin: int) -> tuple[list[Load], list[Load]]:
        """The new and the loaded files that have rows within `margin` microseconds of a new file's."""
        new = [load for load in self.new if any(_are_near(load, o, margin) for o in self.loaded + self.new)]
        return new, [other for other in self.loaded if any(_are_near(load, other, margin) for load in new)]


def _size(loads: list[Load]) -> int:
    return sum(load.rows - load.details.skip for load in loads)


def _around(loads: list[Load]) -> Column:
    """Rows within a day of these files' times, and rows without a time."""
    times = [time for load in loads for time in (load.details.first_time, load.details.last_time) if time is not None]
    is_near = F.unix_micros("timestamp").between(min(times, default=0) - DAY, max(times, default=0) + DAY)
    return F.col("timestamp").isNull() | is_near


def _are_near(load: Load, other: Load, margin: int) -> bool:
    if other.batch == load.batch or other.batch in load.details.replaces:
        return False
    mine, theirs = load.details, other.details
    if mine.first_time is None or mine.last_time is None or theirs.first_time is None or theirs.last_time is None:
        return mine.first_time is None and theirs.first_time is None
    start, end = max(mine.first_time, theirs.first_time), min(mine.last_time, theirs.last_time)
    return start // MINUTE <= (end + margin) // MINUTE


def _difference(offset: int | None) -> str:
    if offset is None:
        return "with their times given otherwise, such as a date alone or an hour alone"
    if offset == 0:
        return "with times or amounts rounded otherwise"
    hours, minutes = divmod(abs(offset), 60)
    direction = "later" if offset > 0 else "earlier"
    return f"with times {hours}:{minutes:02} hours {direction}, as in another time zone (source.time_zone)"
