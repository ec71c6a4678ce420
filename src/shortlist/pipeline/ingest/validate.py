"""Validates landed files, before any of their rows reaches `interactions`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from statistics import median

from pyspark.sql import DataFrame, Row

from shortlist.expectations.custom import validate_rows
from shortlist.expectations.data_docs import FileOutcome, write_page
from shortlist.expectations.reports import Report
from shortlist.expectations.suites import SUITES, WHY_SKIPPED, Comparison, FileFault, FileSummary, Rule
from shortlist.expectations.worker_process import validate_files
from shortlist.pipeline.ingest.checks.data_set import column_mismatch, with_unknown_ids
from shortlist.pipeline.ingest.checks.event_types import unknown_types
from shortlist.pipeline.ingest.checks.guest_files import blank_customers
from shortlist.pipeline.ingest.checks.rating_scale import RatingCounts, plain_scale
from shortlist.pipeline.ingest.ledger import Ledger, Load, batches
from shortlist.pipeline.ingest.passes import bitmap_of, passes
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs import clean
from shortlist.spark_jobs.repeats import among, contradicted

_ENOUGH_LOADS = 3
_ENOUGH_ROWS = 100
_RECENT_LOADS = 30
_WARNED_OF = ("references", "volume", "distribution", "custom")
"""The suites whose failures go in the ledger as warnings. The others' show there as rows set aside."""
_RULES: dict[str, Rule] = {
    clean.OFF_SCALE: "on_scale",
    clean.TOO_EARLY: "in_period",
    clean.IN_FUTURE: "in_period",
    clean.UNLISTED: "listed",
    clean.REPEATED_EVENT_ID: "event_id",
}


@dataclass
class RowCounts:
    """One file's rows by outcome."""

    reasons: Counter[str] = field(default_factory=Counter)
    guests: int = 0
    forgotten: int = 0
    good: int = 0
    unlisted: int = 0
    negative: int = 0
    sales: int = 0
    """The good rows that are not views or other unpaid events."""


def count_rows(summary: list[Row]) -> dict[int, RowCounts]:
    """The counts of each batch in the result of `clean.summarise`."""
    by_batch: dict[int, RowCounts] = {}
    for row in summary:
        counts = by_batch.setdefault(row["batch"], RowCounts())
        if row["forgotten"]:
            counts.forgotten = row["rows"]
        elif row["guest"]:
            counts.guests = row["rows"]
        elif row["reason"]:
            counts.reasons[row["reason"]] = row["rows"]
        else:
            counts.good, counts.negative, counts.sales = row["rows"], row["negative"], row["sales"]
        if not row["guest"] and row["reason"] in (None, clean.UNLISTED):
            counts.unlisted += row["unlisted"]
    return by_batch


class Validator:
    """Flags the rows of the landed files, and decides which files are refused."""

    def __init__(self, work: Workspace, ledger: Ledger, landed: list[Load]) -> None:
        self.work, self.ledger, self.landed = work, ledger, landed
        self.settings = work.settings.validation
        self.raw = work.tables.read("raw_interactions")
        self.listed_items = work.tables.read("items") if work.lake.rows("items") else None
        self.counts = {load.batch: RowCounts() for load in landed}
        self.foreign: set[int] = set()
        """The batches that `validate` found to be of another data set."""
        self.unfamiliar: set[int] = set()
        """Those of them for which the only evidence is that their ids are unknown."""
        self._marks: dict[frozenset[int], DataFrame | None] = {}
        self.latest = datetime.now(UTC) + timedelta(days=1)
        self.scale = self.settings.rating_scale or self._learn_scale()

    def flagged(self, loads: list[Load]) -> DataFrame:
        """The raw rows of some loads, each marked good, guest or bad."""
        keyed = frozenset(load.batch for load in loads if load.details.repeats == "keyed")
        rules = clean.RowRules(
            earliest=datetime.combine(self.settings.earliest, time(), UTC),
            latest=self.latest,
            rating_scale=self.scale,
            listed_items=self.listed_items,
            require_listed=self.settings.unlisted_items == "quarantine",
            keyed_batches=keyed,
            contradicted=self._contradicted(keyed),
        )
        return clean.flag(self.raw.where(among(batches(loads))), rules)

    def validate(self) -> dict[str, Report]:
        """Run the suites, and refuse each file that fails one critically. Returns each suite's report."""
        if not self.landed:
            return {}
        self._count()
        mismatches = self._foreign_files() if self.settings.one_data_set else {}
        self.foreign, mismatches = set(mismatches), mismatches | self._doubtful_signs()
        faults = self._whole_faults()
        results = validate_files(
            [self._summary(load, mismatches.get(load.batch), faults.get(load.batch)) for load in self.landed],
            self.settings,
        )
        if self.settings.expectations:
            good_rows = self.flagged(self.landed).where(clean.is_good())
            results += validate_rows(good_rows, batches(self.landed), self.settings.expectations)
        for load in self.landed:
            load.details.warnings = []
        reports = {}
        for suite in (*SUITES, "custom"):
            own = [result for result in results if result.suite == suite]
            reports[suite] = Report(own, skipped="" if own else WHY_SKIPPED[suite], page=self._page)
            for failure in reports[suite].failures:
                load = self.ledger[failure.batch]
                advice = fault.advice if (fault := faults.get(load.batch)) and fault.message == failure.message else ""
                if failure.critical and load.status == "landed":
                    fix = advice or mismatches.get(load.batch) or (self._causes(load) if suite == "bad_rows" else "")
                    load.turn_away("refused", f"{load.file} was refused: {failure.message}. {fix}".strip())
                    load.details.refused_by = suite
                elif suite in _WARNED_OF or advice:
                    load.details.warnings.append(failure.message)
        return reports

    def write_data_docs(self, reports: dict[str, Report]) -> None:
        """Write the page of the reports. Call it once every file's status is final, since it shows that too."""
        if self.landed:
            outcomes = [
                FileOutcome(load.batch, load.file, load.status, load.describe(), load.details.warnings)
                for load in self.landed
            ]
            write_page(self._page, outcomes, reports)

    @property
    def _page(self) -> Path:
        return self.work.home.reports / "validation" / f"batch-{self.landed[-1].batch}.html"

    def _contradicted(self, keyed: frozenset[int]) -> DataFrame | None:
        if keyed and keyed not in self._marks:
            rows, shares = (
                self.raw.where(among(keyed)),
                passes(self.work, sum(self.ledger[b].rows for b in keyed), "event_id"),
            )
            self._marks[keyed] = bitmap_of(self.work, (contradicted(rows.where(own)) for own in shares))
        return self._marks.get(keyed)

    def _learn_scale(self) -> tuple[float, float] | None:
        rated = [load for load in self.ledger.having("loaded", "landed") if "rating" in load.details.mapping]
        if not rated:
            return None
        counts = clean.rating_counts(self.raw.where(among(batches(rated)))).collect()
        return plain_scale(RatingCounts((row["step"], row["exact"], row["count"]) for row in counts))

    def _count(self) -> None:
        summary = clean.summarise(self.flagged(self.landed)).collect()
        self.counts |= count_rows(summary)
        for load in self.landed:
            load.forgotten = self.counts[load.batch].forgotten
        for row in summary:
            if not (row["guest"] or row["reason"]):
                details = self.ledger[row["batch"]].details
                details.mean_rating, details.mean_amount = row["mean_rating"], row["mean_amount"]
                details.first_time, details.last_time = row["first_time"], row["last_time"]

    def _whole_faults(self) -> dict[int, FileFault]:
        settings, faults = self.work.settings, {}
        if typed := [load for load in self.landed if "event_type" in load.details.mapping]:
            faults = unknown_types(self.flagged(typed).where(clean.is_good()), settings.events)
        others, is_snapshot = (
            [b for b, counts in self.counts.items() if counts.good],
            settings.ingest.mode == "snapshot",
        )
        for batch, counts in self.counts.items():
            if counts.guests and not (counts.good or counts.forgotten):
                faults[batch] = blank_customers(self.ledger[batch], self.ledger, others, is_snapshot=is_snapshot)
        return faults

    def _summary(self, load: Load, mismatch: str | None, whole_fault: FileFault | None) -> FileSummary:
        counts, details = self.counts[load.batch], load.details
        applies: dict[Rule, object] = {
            "readable": True,
            "event_id": details.repeats == "keyed",
            "complete": True,
            "on_scale": self.scale and "rating" in details.mapping,
            "in_period": "time" in details.mapping,
            "listed": self.listed_items is not None,
        }
        faults: dict[Rule, dict[str, int]] = {rule: {} for rule in applies if applies[rule]}
        for reason, count in (counts.reasons | Counter({clean.UNLISTED: counts.unlisted})).items():
            faults.setdefault(_broken_rule(reason), {})[reason] = count
        history = [other for other in self.ledger.having("loaded") if other.kept][-_RECENT_LOADS:]
        sizes = [other.rows - other.details.skip for other in history] if len(history) >= _ENOUGH_LOADS else []
        if self.work.settings.ingest.mode == "snapshot" and history:
            sizes = [sum(other.rows for other in history)]
        new_rows = load.rows - max((self.ledger[batch].rows for batch in details.begins_with), default=0)
        sizeable = [other.details for other in history if min(other.kept, counts.good) >= _ENOUGH_ROWS]
        return FileSummary(
            load.batch,
            load.rows,
            faults,
            mismatch,
            self.scale,
            new_rows=_compare(new_rows or None, sizes),
            mean_rating=_compare(details.mean_rating, [o.mean_rating for o in sizeable if o.mean_rating is not None]),
            mean_amount=_compare(details.mean_amount, [o.mean_amount for o in sizeable if o.mean_amount]),
            whole_fault=whole_fault,
        )

    def _causes(self, load: Load) -> str:
        reasons = self.counts[load.batch].reasons
        causes = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(3))
        scale = f" The scale is {self.scale[0]:g} to {self.scale[1]:g} (validation.rating_scale)." if self.scale else ""
        return (
            f"Commonest causes: {causes}.{scale if clean.OFF_SCALE in reasons else ''} The quarantine table has "
            "the lines. Correct them, or raise validation.max_bad_share."
        )

    def _doubtful_signs(self) -> dict[int, str]:
        """All the batches, with advice, if a first load is mostly negative, as a bank's spending is."""
        files = self.counts.values()
        mostly_negative = 2 * sum(file.negative for file in files) > sum(file.sales for file in files)
        if (
            not mostly_negative
            or self.work.settings.source.spend_is_negative is not None
            or self.ledger.having("loaded")
        ):
            return {}
        fix = "If that is spending, set source.spend_is_negative = true; if they are refunds, false."
        return dict.fromkeys(self.counts, f"Most of its amounts are negative. {fix}")

    def _foreign_files(self) -> dict[int, str]:
        """The batches that plainly belong to another data set, each with the evidence."""
        replaced = {batch for load in self.landed for batch in load.details.replaces}
        loaded = [load for load in self.ledger.having("loaded") if load.kept and load.batch not in replaced]
        sound = [o for o in self.landed if self.counts[o.batch].reasons.total() <= self.settings.max_bad_share * o.rows]
        reference = (loaded or sound or self.landed)[0]
        evidence = {load.batch: column_mismatch(load, reference) for load in self.landed}
        sizeable = [load for load in self.landed if self.counts[load.batch].good >= _ENOUGH_ROWS]
        if sizeable and sum(load.kept for load in loaded) >= _ENOUGH_ROWS:
            known = self.work.tables.read("interactions").where(among(batches(loaded)))
            unknown = with_unknown_ids(self.raw, known, self.ledger, sizeable)
            self.unfamiliar = {batch for batch in unknown if not evidence[batch]}
            evidence |= dict.fromkeys(self.unfamiliar, "It shares no customer and no item with the loaded rows.")
        fix = "Give it a home of its own with --home, or set validation.one_data_set = false."
        return {batch: f"{sign} {fix}" for batch, sign in evidence.items() if sign}


def _broken_rule(reason: str) -> Rule:
    return _RULES.get(reason) or ("complete" if reason.startswith("no ") else "readable")


def _compare(observed: float | None, earlier: Sequence[float]) -> Comparison | None:
    return Comparison(observed, median(earlier)) if observed is not None and earlier else None
