"""Decides how each trusted file relates to earlier ones: it continues, replaces, repeats or adds to them."""

from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, Row

from shortlist.pipeline.gate import Tally
from shortlist.pipeline.ledger import Ledger, Load, batches
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.repeats import among, shared_rows


def link_grown_files(ledger: Ledger, trusted: list[Load]) -> None:
    """Point each file that begins with all the rows of an earlier one at the longest such."""
    for load in trusted:
        details = load.details
        replaced = {batch for other in trusted if other.batch <= load.batch for batch in other.details.replaces}
        earlier = [ledger[batch] for batch in details.begins_with if batch not in replaced and batch < load.batch]
        live = [other for other in earlier if other.status in ("loaded", "landed")]
        longest = max(live, key=lambda other: other.rows, default=None)
        details.continues, details.skip = (longest.batch, longest.rows) if longest else (None, 0)


def replace_snapshots(ledger: Ledger, trusted: list[Load]) -> None:
    """Make each export replace all before it. The `part-` files that a folder gains together are one export."""
    for load in trusted:
        others = [other for other in ledger.having("loaded", "landed") if other.batch < load.batch]
        load.details.replaces = [other.batch for other in others if not _parts_of_one_export(load, other)]
        load.details.continues, load.details.skip = None, 0


def _parts_of_one_export(load: Load, other: Load) -> bool:
    together = other.status == "landed" and Path(load.details.path).parent == Path(other.details.path).parent
    return together and load.file.startswith("part-") and other.file.startswith("part-")


def weigh_overlaps(
    work: Workspace,
    ledger: Ledger,
    trusted: list[Load],
    tallies: dict[int, Tally],
    new_rows: Callable[[list[Load]], DataFrame],
) -> None:
    """Hold each file that largely repeats earlier ones, and settle what becomes of the repeats in the others."""
    settings = work.settings.ingest
    if settings.overlap == "keep":
        return
    loaded = ledger.having("loaded")
    incoming = [load for load in trusted if any(_may_overlap(load, other) for other in loaded + trusted)]
    shared: list[Row] = []
    if incoming:
        met = [other for other in loaded if any(_may_overlap(load, other) for load in incoming)]
        earlier_rows = work.tables.read("interactions").where(among(batches(met)))
        shared = shared_rows(new_rows(incoming), earlier_rows).collect()
    standing = batches(loaded)
    for load in trusted:
        details = load.details
        if details.continues is not None and ledger[details.continues].status == "held":
            load.turn_away("held", _held(load, "it begins with all the rows of", ledger[details.continues]))
            continue
        remaining = standing - set(details.replaces)
        sets = [row for row in shared if load.batch in row["batches"] and remaining.intersection(row["batches"])]
        repeated = sum(row["rows"] for row in sets)
        share = min(1.0, repeated / max(1, tallies[load.batch].good - details.skip))
        if repeated and settings.overlap == "hold" and share >= settings.max_overlap:
            source = min(remaining.intersection(max(sets, key=lambda row: row["rows"])["batches"]))
            load.turn_away("held", _held(load, f"{share:.0%} of its rows are already loaded, as from", ledger[source]))
            continue
        if repeated:
            _settle_repeats(load, sets, skip_all=settings.overlap == "skip")
        standing = remaining | {load.batch}


def _settle_repeats(load: Load, sets: list[Row], skip_all: bool) -> None:
    # Rows alike to the second, at several moments, are an export that reaches back into the last one.
    # At one moment they can be a basket cut between two files, and by date alone a second purchase.
    moments = {row[end] for row in sets for end in ("first_time", "last_time")} - {None}
    if skip_all or len(moments) > 1:
        load.details.repeats = "skip" if skip_all else "skip timed"
    else:
        count = sum(row["rows"] for row in sets)
        load.details.warnings.append(f"{count:,} of its rows are like rows of earlier files, and count as new events")


def _may_overlap(load: Load, other: Load) -> bool:
    if other.batch == load.batch or other.batch in load.details.replaces:
        return False
    mine, theirs = load.details, other.details
    if mine.first_time is None or mine.last_time is None or theirs.first_time is None or theirs.last_time is None:
        return mine.first_time is None and theirs.first_time is None
    return mine.first_time <= theirs.last_time and theirs.first_time <= mine.last_time


def _held(load: Load, finding: str, other: Load) -> str:
    return (
        f"{load.file} is held: {finding} {other.file} (batch {other.batch}). If each export replaces the last, use "
        f"--mode snapshot; if rows have an event id, --mode keyed; if it corrects that file, --replace {other.batch}. "
        "To append only its new rows use --overlap skip, or every row, --overlap keep."
    )
