"""Decides how each trusted file relates to earlier ones: it continues, replaces, repeats or adds to them."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from shortlist.pipeline.ingest.checks.shared_rows import NEARLY_ALL, Matches, SharedRows
from shortlist.pipeline.ingest.ledger import Ledger, Load, batches
from shortlist.pipeline.ingest.validate import RowCounts
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.repeats import MINUTE, rows_within

_SMALLEST_SNAPSHOT, _ROWS_TO_JUDGE_A_SNAPSHOT_BY = 0.1, 100
_SHORTEST_REPEATED_RUN = 5


def link_grown_files(ledger: Ledger, trusted: list[Load]) -> None:
    """Point each file that begins with all the rows of an earlier one at the longest such."""
    for load in trusted:
        details = load.details
        replaced = {batch for other in trusted if other.batch <= load.batch for batch in other.details.replaces}
        earlier = [ledger[batch] for batch in details.begins_with if batch not in replaced and batch < load.batch]
        live = [other for other in earlier if other.status in ("loaded", "landed")]
        longest = max(live, key=lambda other: other.rows, default=None)
        details.continues, details.skip = (longest.batch, longest.rows) if longest else (None, 0)


def hold_if_it_continues_a_held_file(ledger: Ledger, load: Load) -> bool:
    """Its first rows would be skipped as loaded, and they are not."""
    continued = load.details.continues
    if continued is None or ledger[continued].status != "held":
        return False
    first = ledger[continued]
    load.turn_away("held", f"{load.file} is held: it begins with all the rows of {first.file}. {first.reason}")
    return True


@dataclass(frozen=True)
class Overlap:
    """What one file has in common with the files that stand before it."""

    load: Load
    repeats: Matches
    alike: Matches
    """The repeats, and the rows that would be repeats but for their values."""
    sources: list[Load]

    @property
    def changed(self) -> int:
        return max(0, self.alike.count() - self.repeats.count())


class Overlaps:
    """The rows that the trusted files share with each other and with loaded ones."""

    def __init__(
        self, work: Workspace, ledger: Ledger, counts: dict[int, RowCounts], rows_of: Callable[[list[Load]], DataFrame]
    ) -> None:
        self.work, self.ledger, self.counts, self.rows_of = work, ledger, counts, rows_of
        self.settings, self.trusted = work.settings.ingest, ledger.having("landed")

    def replace_snapshots(self) -> None:
        """Make the new export replace the last. Files given together are its parts, unless one repeats another."""
        loaded = self.ledger.having("loaded")
        unchanged = [other for other in loaded if any(other.batch in load.details.beside for load in self.trusted)]
        outgoing = [other for other in loaded if other not in unchanged]
        before, after = sum(o.kept for o in loaded), sum(map(self._size, unchanged + self.trusted))
        told = any(load.details.replaces for load in self.trusted)
        shared = SharedRows(self.work, self.trusted, unchanged, self.rows_of)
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
                and shared.matches(load, {other.batch}, identical=False).count()
                >= self.settings.max_overlap * max(self._size(other), 1)
            ]
            load.details.replaces = sorted({*load.details.replaces, *batches(outgoing + repeated)})

    def hold_or_skip_repeats(self) -> None:
        """Hold each file that largely repeats, corrects or re-exports earlier ones. Settle the others' repeats."""
        if self.settings.overlap == "keep":
            return
        ledger, standing, doubtful = self.ledger, batches(self.ledger.having("loaded")), []
        shared = SharedRows(self.work, self.trusted, ledger.having("loaded"), self.rows_of)
        for load in self.trusted:
            if hold_if_it_continues_a_held_file(ledger, load):
                continue
            remaining = standing - set(load.details.replaces)
            repeats, alike = (shared.matches(load, remaining, identical=identical) for identical in (True, False))
            holders = remaining.intersection(batch for group in alike.groups for batch in group["batches"])
            overlap = Overlap(load, repeats, alike, [ledger[batch] for batch in sorted(holders)])
            if reason := self._reason_to_hold(overlap, shared, remaining):
                load.turn_away("held", reason)
                continue
            if repeats and (self.settings.overlap == "skip" or self._has_grown(overlap)):
                load.details.repeats = "skip"
            if overlap.changed or (alike and load.details.repeats != "skip"):
                doubtful.append(overlap)
            standing = remaining | {load.batch}
        self._settle(doubtful, shared)
        for load in ledger.having("landed"):
            hold_if_it_continues_a_held_file(ledger, load)

    def _reason_to_hold(self, overlap: Overlap, shared: SharedRows, standing: set[int]) -> str | None:
        load = overlap.load
        if self._has_grown(overlap):
            return None
        share = min(1.0, overlap.alike.count() / max(1, self._size(load) - load.details.skip))
        is_large = bool(overlap.alike) and share >= self.settings.max_overlap
        if overlap.changed and (is_large or _corrects(overlap)):
            finding = f"{overlap.changed:,} of its rows give another value or event id to events of"
            return _held(load, finding, overlap.sources[-1], can_skip=False)
        if found := shared.re_export(load, standing):
            return _held(load, f"it repeats rows, {found[0]}, of", self.ledger[found[1]], can_skip=False)
        if is_large and self.settings.overlap != "skip":
            return _held(load, f"{share:.0%} of its rows are already loaded, as from", overlap.sources[-1])
        return None

    def _has_grown(self, overlap: Overlap) -> bool:
        """It has gained rows elsewhere than at its end, as an export with the newest first does."""
        same_name = {source.file for source in overlap.sources} == {overlap.load.file}
        exact = overlap.repeats.count("exact")
        return same_name and exact == overlap.repeats.count() >= sum(map(self._size, overlap.sources))

    def _settle(self, doubtful: list[Overlap], shared: SharedRows) -> None:
        """A few repeats are an export that reaches back into the last one, or else second purchases."""
        timed = {each.load.batch: span for each in doubtful if (span := each.alike.span("_minute"))}
        counted = rows_within(self.rows_of([each.load for each in doubtful]), timed).collect() if timed else []
        around = {row["batch"]: row["within"] for row in counted}
        for overlap in doubtful:
            load, alike = overlap.load, overlap.alike
            count, clock, places = alike.count(), alike.span("_timed"), alike.span("_row") or (0, 0)
            fills_period = load.batch in timed and count > 1 and count >= NEARLY_ALL * around[load.batch]
            in_one_run = count >= max(_SHORTEST_REPEATED_RUN, NEARLY_ALL * (places[1] - places[0] + 1))
            reaches_back = fills_period or (in_one_run and not clock)
            # One line with an order's id can be the second of two in a basket that was cut between the files.
            same_ids = alike.count("identified") == count and (count > 1 or shared.ids_are_unique)
            if reaches_back and overlap.changed:
                finding = f"it reaches back, with other values in {overlap.changed:,} rows, into"
                load.turn_away("held", _held(load, finding, overlap.sources[-1], can_skip=False))
            elif (reaches_back or same_ids) and not overlap.changed:
                load.details.repeats = "skip"
            elif clock and clock[0] < clock[1]:  # at one moment alone, they can be a basket cut between two files
                load.details.repeats = "skip timed"
            else:
                kept = overlap.changed if load.details.repeats == "skip" else count
                load.details.warnings.append(f"{kept:,} of its rows are like rows of earlier files, and count as new")

    def _size(self, load: Load) -> int:
        return self.counts[load.batch].good if load.batch in self.counts else load.kept


def _corrects(overlap: Overlap) -> bool:
    """Whether rows with other values are earlier events: an id or a time of day says so, outside a cut basket."""
    if not (clock := overlap.alike.span("_timed")):
        return overlap.alike.count("identified") > overlap.repeats.count("identified")
    mine, theirs = overlap.load.details, overlap.sources[-1].details
    cuts = ((theirs.last_time, mine.first_time), (mine.last_time, theirs.first_time))
    return not any(
        clock == ((end or 0) // MINUTE, (start or 0) // MINUTE) and clock[0] == clock[1] for end, start in cuts
    )


def _held(load: Load, finding: str, other: Load, can_skip: bool = True) -> str:
    append = "only its new rows use --overlap skip, or every row," if can_skip else "every row as a new event, use"
    return (
        f"{load.file} is held: {finding} {other.file} (batch {other.batch}). If each export replaces the last, use "
        f"--mode snapshot; if rows have an event id, --mode keyed; if it corrects that file, --replace {other.batch}. "
        f"To append {append} --overlap keep."
    )
