"""Writes the validated rows of raw files to `interactions` and `quarantine`, and takes files out again."""

from collections.abc import Iterator

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.expectations import worker_process
from shortlist.expectations.reports import Report
from shortlist.pipeline.ingest.checks.drift import Drift
from shortlist.pipeline.ingest.checks.overlap import Overlaps, link_grown_files
from shortlist.pipeline.ingest.ledger import FATES, TURNED_AWAY, Ledger, Load, batches
from shortlist.pipeline.ingest.named_tables import confirm, named_tables, undo, undo_interrupted
from shortlist.pipeline.ingest.passes import bitmap_of, passes
from shortlist.pipeline.ingest.remembered_settings import remember_source
from shortlist.pipeline.ingest.validate import RowCounts, Validator, count_rows
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs import clean, repeats
from shortlist.spark_jobs.repeats import among
from shortlist.spark_jobs.row_bitmaps import not_in_bitmap
from shortlist.storage.schema import INTERACTIONS, QUARANTINE

_LISTED_ONE_BY_ONE = 10


def validate_and_commit(work: Workspace) -> dict[str, Report]:
    """Validate each file that is only in `raw_interactions`, and commit or turn it away. Returns the reports."""
    work.lake.ensure("interactions", INTERACTIONS)
    work.lake.ensure("quarantine", QUARANTINE)
    ledger = Ledger.open(work.lake)
    landed = ledger.having("landed")
    tables = named_tables(ledger, {work.run_id, *(load.run for load in landed)})
    awaiting = [load for load in tables if load.details.awaits_events]
    if not landed:
        worker_process.dismiss()
    if not (landed or ledger.having("withdrawing")):
        if awaiting:
            confirm(work, awaiting)
            ledger.save()
        return {}
    mode = work.settings.ingest.mode
    for load in landed:
        load.run, load.details.repeats = work.run_id, "keyed" if mode == "keyed" else "keep"
    validator = Validator(work, ledger, landed)
    reports = validator.validate()
    writer = TrustedWriter(work, ledger, validator)
    if mode != "snapshot":
        link_grown_files(ledger, ledger.having("landed"))
    if work.settings.validation.one_data_set:
        # A file with no known id may have only respelt them.
        new = [load for load in landed if load.status == "landed" or load.batch in validator.unfamiliar]
        Drift(work, ledger, writer.added_counts(new), writer.trusted_rows, new).hold_changed_files()
    overlaps = Overlaps(work, ledger, validator.counts, writer.trusted_rows)
    if mode == "snapshot":
        overlaps.replace_snapshots()
    elif mode == "append":
        overlaps.hold_or_skip_repeats()
    writer.write(turned_away=[load for load in landed if load.status != "landed"])
    remember_source(work, ledger, validator)
    if landed and all(load.batch in validator.foreign and load.status == "refused" for load in landed):
        undo(work, tables, f"was refused with {landed[0].file}")
    else:
        confirm(work, awaiting)
    validator.write_data_docs(reports)
    ledger.save()
    announce(landed)
    return reports


def finish_interrupted_load(work: Workspace) -> None:
    """Keep or undo the tables that an interrupted run named, before anything else is written over them."""
    ledger = Ledger.open(work.lake)
    undo_interrupted(work, ledger)
    if named_tables(ledger, {load.run for load in ledger.having("landed")} - {work.run_id}):
        log.info("Finishing a load that was interrupted")
        validate_and_commit(work)


class TrustedWriter:
    """Derives the trusted tables' rows from `raw_interactions` and the ledger alone, so it can be run again."""

    def __init__(self, work: Workspace, ledger: Ledger, validator: Validator) -> None:
        self.work, self.ledger, self.validator = work, ledger, validator

    def new_rows(self, loads: list[Load]) -> DataFrame:
        """Flagged rows, without those that a grown file had before."""
        rows = self.validator.flagged(loads)
        for load in loads:
            if load.details.skip:
                rows = rows.where((F.col("batch") != load.batch) | (F.col("row") > load.details.skip))
        return rows

    def good_rows(self, loads: list[Load]) -> DataFrame:
        return self.new_rows(loads).where(clean.is_good()).select(*INTERACTIONS.names)

    def trusted_rows(self, loads: list[Load]) -> DataFrame:
        """The stored rows of those loads that are loaded, and the good rows of the others."""
        loaded, new = ([load for load in loads if (load.status == "loaded") == wanted] for wanted in (True, False))
        stored = self.work.tables.read("interactions").where(among(batches(loaded)))
        if new and loaded:  # Sail can fail to plan a union with a side that is plainly empty
            return stored.unionByName(self.good_rows(new))
        return self.good_rows(new) if new else stored

    def write(self, turned_away: list[Load]) -> None:
        ledger = self.ledger
        replaced = {batch for load in ledger.having("landed") for batch in load.details.replaces}
        leaving = ledger.having("withdrawing")
        leaving += [load for load in ledger.having("loaded", "landed") if load.batch in replaced]
        self._account([load for load in leaving if load.status == "landed"], None)
        for load in leaving:
            load.status = "withdrawn" if load.status == "withdrawing" else "replaced"
        entering, staying = ledger.having("landed"), ledger.having("loaded")
        if leaving and any(load.details.repeats != "keep" for load in staying):
            # Rows that were skipped or superseded because of a file that is leaving must come back.
            entering, staying = staying + entering, []
        retried = {load.details.retries for load in entering + turned_away + leaving} - {None}
        touched = batches(entering + turned_away + leaving)
        self._write_quarantine(entering, turned_away, touched | retried)  # type: ignore[arg-type]
        self._write_interactions(entering, staying, touched)

    def _write_quarantine(self, entering: list[Load], turned_away: list[Load], touched: set[int]) -> None:
        counts = self.validator.counts
        entering = [load for load in entering if load.batch not in counts or counts[load.batch].reasons]
        if not (entering or turned_away or self._has_rows("quarantine", touched)):
            return
        bad = self.new_rows(entering).where(F.col("reason").isNotNull())
        rows = bad.select("line", "reason", "raw", "user_id", "batch")
        if turned_away:
            held = among(batches(load for load in turned_away if load.status == "held"))
            whole = F.coalesce("reason", F.when(held, "its file is held").otherwise("its file was refused"))
            remaining = self.validator.flagged(turned_away).where(~F.col("forgotten"))
            rows = rows.unionByName(remaining.withColumn("reason", whole).select(*rows.columns))
        names = F.create_map(*(F.lit(part) for load in entering + turned_away for part in (str(load.batch), load.file)))
        file = F.element_at(names, F.col("batch").cast("string")) if entering or turned_away else F.lit("")
        self.work.tables.write("quarantine", rows.withColumn("file", file).select(*QUARANTINE.names), batches=touched)

    def _write_interactions(self, entering: list[Load], staying: list[Load], touched: set[int]) -> None:
        tables = self.work.tables
        earlier = tables.read("interactions").where(among(batches(staying)))
        rows = self.good_rows(entering)
        count = sum(load.rows - load.details.skip for load in entering)
        if (skipped := bitmap_of(self.work, self._repeats(entering, rows, earlier, count))) is not None:
            rows = not_in_bitmap(rows, skipped)
        self._account(entering, None if skipped is None else rows)
        if (keyed := _batches_with_rule("keyed", entering)) and len(entering + staying) > 1:
            everything, updates = rows.unionByName(earlier), rows.where(among(keyed))
            shares = passes(self.work, count, "event_id")
            found = (repeats.superseded(everything.where(own), updates.where(own)) for own in shares)
            if (old := bitmap_of(self.work, found)) is not None:
                outdated = {row["batch"] for row in old.select("batch").distinct().collect()}
                rows, touched = not_in_bitmap(rows.unionByName(earlier.where(among(outdated))), old), touched | outdated
        if entering or self._has_rows("interactions", touched):
            tables.write("interactions", rows, batches=touched, note={"batches": sorted(touched)})
        for load in entering:
            load.status = "loaded"

    def _repeats(self, entering: list[Load], rows: DataFrame, earlier: DataFrame, count: int) -> Iterator[DataFrame]:
        """Those of `count` entering rows that were loaded before."""
        always, timed, keyed = (_batches_with_rule(rule, entering) for rule in ("skip", "skip timed", "keyed"))
        for own in passes(self.work, count, "user_id") if always or timed else ():
            yield repeats.repeated_rows(rows.where(own), earlier.where(own), always, timed)
        for own in passes(self.work, count, "event_id") if keyed else ():
            yield repeats.unchanged_events(rows.where(among(keyed) & own), earlier.where(own))

    def _has_rows(self, table: str, wanted: set[int]) -> bool:
        """Asked of the table, since a run that crashed may have written a batch that this one turns away."""
        return bool(wanted) and self.work.lake.dataset(table).count_rows(filter=pc.field("batch").isin(wanted)) > 0

    def added_counts(self, loads: list[Load]) -> dict[int, RowCounts]:
        """The counts of the rows that each file adds. The validator's serve for a file that continues no other."""
        known = {load.batch: self.validator.counts.get(load.batch) for load in loads if not load.details.skip}
        recount = [load for load in loads if not known.get(load.batch)]
        counted = count_rows(clean.summarise(self.new_rows(recount)).collect()) if recount else {}
        return {load.batch: known.get(load.batch) or counted.get(load.batch, RowCounts()) for load in loads}

    def _account(self, entering: list[Load], kept_rows: DataFrame | None) -> None:
        """Count each file's rows by fate."""
        for batch, counted in self.added_counts(entering).items():
            load = self.ledger[batch]
            load.kept, load.set_aside = counted.good, counted.reasons.total()
            load.guests, load.forgotten = counted.guests, counted.forgotten
        if kept_rows is not None:
            kept = {row["batch"]: row["count"] for row in kept_rows.groupBy("batch").count().collect()}
            for load in entering:
                load.kept = kept.get(load.batch, 0)
        for load in entering:
            load.already_loaded = load.rows - load.kept - load.guests - load.forgotten - load.set_aside


def _batches_with_rule(rule: str, loads: list[Load]) -> set[int]:
    return batches(load for load in loads if load.details.repeats == rule)


def announce(loads: list[Load]) -> None:
    """Log what became of some files."""
    loaded = [load for load in loads if load.status == "loaded"]
    if len(loaded) > _LISTED_ONE_BY_ONE:
        totals = {count: sum(getattr(load, count) for load in loaded) for count in ("rows", *FATES)}
        loaded = [Load(batch=0, file=f"{len(loaded)} files", status="loaded").model_copy(update=totals)]
    for load in loaded:
        log.info(load.describe() + (" (`shortlist export quarantine FILE` says why)" if load.set_aside else ""))
    warnings = [f"{load.file} is {load.status}, and the run goes on" for load in loads if load.status in TURNED_AWAY]
    warnings += [
        f"{load.file}: {warning}" for load in loads if load.status == "loaded" for warning in load.details.warnings
    ]
    for warning in warnings[:_LISTED_ONE_BY_ONE]:
        log.warning(warning)
    if len(warnings) > _LISTED_ONE_BY_ONE:
        log.warning("%d more warnings are in `shortlist loads`", len(warnings) - _LISTED_ONE_BY_ONE)
