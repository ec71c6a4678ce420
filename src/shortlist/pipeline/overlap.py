"""Decides how each trusted file relates to earlier ones: it continues, replaces, repeats or adds to them."""

from collections.abc import Callable, Collection

from pyspark.sql import DataFrame, Row

from shortlist.pipeline.gate import Tally
from shortlist.pipeline.ledger import Ledger, Load, batches
from shortlist.pipeline.passes import passes
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.repeats import MINUTE, among, rows_within, shared_rows

_SMALLEST_SNAPSHOT, _ROWS_TO_JUDGE_A_SNAPSHOT_BY = 0.1, 100
_NEARLY_ALL, _SHORTEST_REPEATED_RUN = 0.9, 5


def link_grown_files(ledger: Ledger, trusted: list[Load]) -> None:
    """Point each file that begins with all the rows of an earlier one at the longest such."""
    for load in trusted:
        details = load.details
        replaced = {batch for other in trusted if other.batch <= load.batch for batch in other.details.replaces}
        earlier = [ledger[batch] for batch in details.begins_with if batch not in replaced and batch < load.batch]
        live = [other for other in earlier if other.status in ("loaded", "landed")]
        longest = max(live, key=lambda other: other.rows, default=None)
        details.continues, details.skip = (longest.batch, longest.rows) if longest else (None, 0)


class Overlaps:
    """The rows that the trusted files share with each other and with loaded ones."""

    def __init__(
        self, work: Workspace, ledger: Ledger, tallies: dict[int, Tally], new_rows: Callable[[list[Load]], DataFrame]
    ) -> None:
        self.work, self.ledger, self.tallies, self.new_rows = work, ledger, tallies, new_rows
        self.settings, self.trusted = work.settings.ingest, ledger.having("landed")

    def replace_snapshots(self) -> None:
        """Make the new export replace the last. Files given together are its parts, unless one repeats another."""
        loaded = self.ledger.having("loaded")
        unchanged = [other for other in loaded if any(other.batch in load.details.beside for load in self.trusted)]
        outgoing = [other for other in loaded if other not in unchanged]
        before, after = sum(o.kept for o in loaded), sum(map(self._size, unchanged + self.trusted))
        told = any(load.details.replaces for load in self.trusted)
        shared = self._shared(unchanged)
        for load in self.trusted:
            if before >= _ROWS_TO_JUDGE_A_SNAPSHOT_BY and after < _SMALLEST_SNAPSHOT * before and not told:
                finding = f"a snapshot of {after:,} rows would replace {before:,}"
                load.turn_away(
                    "held", f"{load.file} is held: {finding}. If that is right, use --replace {loaded[-1].batch}."
                )
                continue
            repeated = [
                other
                for other in unchanged + self.trusted
                if other.batch < load.batch
                and _count(_sets(shared, load, {other.batch})) >= self.settings.max_overlap * max(self._size(other), 1)
            ]
            load.details.replaces = sorted({*load.details.replaces, *batches(outgoing + repeated)})

    def weigh(self) -> None:
        """Hold each file that largely repeats earlier ones, and settle what becomes of the repeats in the others."""
        if self.settings.overlap == "keep":
            return
        ledger, shared = self.ledger, self._shared(self.ledger.having("loaded"))
        standing, doubtful = batches(ledger.having("loaded")), []
        for load in self.trusted:
            details = load.details
            if details.continues is not None and ledger[details.continues].status == "held":
                load.turn_away("held", _held(load, "it begins with all the rows of", ledger[details.continues]))
                continue
            remaining = standing - set(details.replaces)
            sets = _sets(shared, load, remaining)
            sources = [ledger[batch] for batch in sorted(remaining.intersection(b for s in sets for b in s["batches"]))]
            share = min(1.0, _count(sets) / max(1, self._size(load) - details.skip))
            if sets and (self.settings.overlap == "skip" or self._has_grown(load, sets, sources)):
                details.repeats = "skip"
            elif sets and share >= self.settings.max_overlap:
                load.turn_away("held", _held(load, f"{share:.0%} of its rows are already loaded, as from", sources[-1]))
                continue
            elif sets:
                doubtful.append((load, sets))
            standing = remaining | {load.batch}
        self._settle(doubtful)

    def _has_grown(self, load: Load, sets: list[Row], sources: list[Load]) -> bool:
        """It has gained rows elsewhere than at its end, as an export with the newest first does."""
        same_name = all(source.file == load.file for source in sources)
        return same_name and _count(sets, "exact") == _count(sets) >= sum(map(self._size, sources))

    def _settle(self, doubtful: list[tuple[Load, list[Row]]]) -> None:
        """A few repeats are an export that reaches back into the last one, or else second purchases."""
        timed = {load.batch: span for load, sets in doubtful if (span := _span(sets, "minute"))}
        counted = rows_within(self.new_rows([load for load, _ in doubtful]), timed).collect() if timed else []
        around = {row["batch"]: row["count"] for row in counted}
        for load, sets in doubtful:
            count, clock, places = _count(sets), _span(sets, "timed"), _span(sets, "row") or (0, 0)
            if load.batch in timed:  # nearly all of its rows in that period are repeats
                reaches_back = count > 1 and count >= _NEARLY_ALL * around[load.batch]
            else:  # they stand in one run
                reaches_back = count >= max(_SHORTEST_REPEATED_RUN, _NEARLY_ALL * (places[1] - places[0] + 1))
            if reaches_back:
                load.details.repeats = "skip"
            elif clock and clock[0] < clock[1]:  # at one moment alone, they can be a basket cut between two files
                load.details.repeats = "skip timed"
            else:
                load.details.warnings.append(f"{count:,} of its rows are like rows of earlier files, and count as new")

    def _size(self, load: Load) -> int:
        return self.tallies[load.batch].good if load.batch in self.tallies else load.kept

    def _shared(self, loaded: list[Load]) -> list[Row]:
        incoming = [load for load in self.trusted if any(_may_overlap(load, other) for other in loaded + self.trusted)]
        if not incoming:
            return []
        met = [other for other in loaded if any(_may_overlap(load, other) for load in incoming)]
        earlier_rows = self.work.tables.read("interactions").where(among(batches(met)))
        new_rows, shares = self.new_rows(incoming), passes(self.work, sum(map(self._size, incoming)), "user_id")
        return [row for own in shares for row in shared_rows(new_rows.where(own), earlier_rows.where(own)).collect()]


def _sets(shared: list[Row], load: Load, others: Collection[int]) -> list[Row]:
    return [row for row in shared if load.batch in row["batches"] and any(batch in others for batch in row["batches"])]


def _count(sets: list[Row], column: str = "rows") -> int:
    return sum(row[column] for row in sets)


def _span(sets: list[Row], name: str) -> tuple[int, int] | None:
    ends = [end for row in sets for side in ("first", "last") if (end := row[f"{side}_{name}"]) is not None]
    return (min(ends), max(ends)) if ends else None


def _may_overlap(load: Load, other: Load) -> bool:
    if other.batch == load.batch or other.batch in load.details.replaces:
        return False
    mine, theirs = load.details, other.details
    if mine.first_time is None or mine.last_time is None or theirs.first_time is None or theirs.last_time is None:
        return mine.first_time is None and theirs.first_time is None
    return max(mine.first_time, theirs.first_time) // MINUTE <= min(mine.last_time, theirs.last_time) // MINUTE


def _held(load: Load, finding: str, other: Load) -> str:
    return (
        f"{load.file} is held: {finding} {other.file} (batch {other.batch}). If each export replaces the last, use "
        f"--mode snapshot; if rows have an event id, --mode keyed; if it corrects that file, --replace {other.batch}. "
        "To append only its new rows use --overlap skip, or every row, --overlap keep."
    )
