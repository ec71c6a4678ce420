"""Decides which landed files can be trusted, before any of their rows reaches `interactions`."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from statistics import median

from pyspark.sql import DataFrame, Row

from shortlist.expectations.custom import judge_rows
from shortlist.expectations.reports import Report
from shortlist.expectations.suites import FileFacts
from shortlist.expectations.worker_process import judge_files
from shortlist.pipeline.ingest.checks.rating_scale import RatingCounts, plain_scale
from shortlist.pipeline.ingest.ledger import Ledger, Load, batches
from shortlist.pipeline.ingest.passes import marks_of, passes
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs import clean
from shortlist.spark_jobs.repeats import among, contradicted

_ENOUGH_LOADS = 3
_ENOUGH_ROWS = 100
_RECENT_LOADS = 30


@dataclass
class RowCounts:
    """One file's rows by outcome."""

    reasons: Counter[str] = field(default_factory=Counter)
    guests: int = 0
    forgotten: int = 0
    good: int = 0
    unlisted: int = 0
    negative: int = 0


def count_rows(summary: list[Row]) -> dict[int, RowCounts]:
    """A tally for each batch in the result of `clean.summarise`."""
    tallies: dict[int, RowCounts] = {}
    for row in summary:
        tally = tallies.setdefault(row["batch"], RowCounts())
        if row["forgotten"]:
            tally.forgotten = row["rows"]
        elif row["guest"]:
            tally.guests = row["rows"]
        elif row["reason"]:
            tally.reasons[row["reason"]] = row["rows"]
        else:
            tally.good, tally.negative = row["rows"], row["negative"]
        if not row["guest"] and row["reason"] in (None, clean.UNLISTED):
            tally.unlisted += row["unlisted"]
    return tallies


class Validator:
    def __init__(self, work: Workspace, ledger: Ledger, landed: list[Load]) -> None:
        self.work, self.ledger, self.landed = work, ledger, landed
        self.settings = work.settings.validation
        self.raw = work.tables.read("raw_interactions")
        self.listed_items = work.tables.read("items") if work.lake.rows("items") else None
        self.tallies = {load.batch: RowCounts() for load in landed}
        self.foreign: set[int] = set()
        """The batches that `judge` found to be of another data set."""
        self.unfamiliar: set[int] = set()
        """Those of them against which there is only that their ids are unknown."""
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

    def judge(self) -> dict[str, Report]:
        """Run the suites, and refuse each file that fails one critically."""
        if not self.landed:
            return {}
        self._count()
        strangers = self._strangers() if self.settings.one_data_set else {}
        self.foreign, strangers = set(strangers), strangers | self._doubtful_signs()
        docs = self.work.home.reports / "validation" / f"batch-{self.landed[-1].batch}"
        facts = [self._facts(load, belongs=load.batch not in strangers) for load in self.landed]
        reports = judge_files(facts, self.settings, docs)
        rows = self.flagged(self.landed).where(clean.is_good()) if self.settings.expectations else self.raw
        reports["custom"] = judge_rows(rows, batches(self.landed), self.settings.expectations, docs)
        for load in self.landed:
            load.details.warnings = []
        for suite, report in reports.items():
            for failure in report.failures:
                load = self.ledger[failure.batch]
                if failure.critical and load.status == "landed":
                    fix = strangers.get(load.batch) or (self._causes(load) if suite == "bad_rows" else "")
                    load.turn_away("refused", f"{load.file} was refused: {failure.message}. {fix}".strip())
                elif suite in ("references", "volume", "distribution", "custom"):
                    load.details.warnings.append(failure.message)
        return reports

    def _contradicted(self, keyed: frozenset[int]) -> DataFrame | None:
        if keyed and keyed not in self._marks:
            rows, shares = (
                self.raw.where(among(keyed)),
                passes(self.work, sum(self.ledger[b].rows for b in keyed), "event_id"),
            )
            self._marks[keyed] = marks_of(self.work, (contradicted(rows.where(own)) for own in shares))
        return self._marks.get(keyed)

    def _learn_scale(self) -> tuple[float, float] | None:
        rated = [load for load in self.ledger.having("loaded", "landed") if "rating" in load.details.mapping]
        if not rated:
            return None
        counts = clean.rating_counts(self.raw.where(among(batches(rated)))).collect()
        return plain_scale(RatingCounts((row["step"], row["exact"], row["count"]) for row in counts))

    def _count(self) -> None:
        summary = clean.summarise(self.flagged(self.landed)).collect()
        self.tallies |= count_rows(summary)
        for load in self.landed:
            load.forgotten = self.tallies[load.batch].forgotten
        for row in summary:
            if not (row["guest"] or row["reason"]):
                details = self.ledger[row["batch"]].details
                details.mean_rating, details.mean_amount = row["mean_rating"], row["mean_amount"]
                details.first_time, details.last_time = row["first_time"], row["last_time"]

    def _facts(self, load: Load, belongs: bool) -> FileFacts:
        tally, details = self.tallies[load.batch], load.details
        rows = max(load.rows, 1)
        kinds: Counter[str] = Counter()
        for reason, count in tally.reasons.items():
            kinds[_kind(reason)] += count
        history = [other for other in self.ledger.having("loaded") if other.kept][-_RECENT_LOADS:]
        usual_rows = median(o.rows - o.details.skip for o in history) if len(history) >= _ENOUGH_LOADS else None
        if self.work.settings.ingest.mode == "snapshot" and history:
            usual_rows = sum(other.rows for other in history)
        new_rows = load.rows - max((self.ledger[batch].rows for batch in details.begins_with), default=0)
        sizeable = [other.details for other in history if min(other.kept, tally.good) >= _ENOUGH_ROWS]
        ratings = [other.mean_rating for other in sizeable if other.mean_rating is not None]
        amounts = [other.mean_amount for other in sizeable if other.mean_amount]
        rating_shift = None
        if ratings and details.mean_rating is not None:
            span = self.scale[1] - self.scale[0] if self.scale else max(abs(median(ratings)), 1.0)
            rating_shift = (details.mean_rating - median(ratings)) / span
        return FileFacts(
            batch=load.batch,
            belongs=belongs,
            malformed_share=kinds["malformed"] / rows,
            missing_share=kinds["missing"] / rows,
            off_scale_share=kinds["scale"] / rows,
            bad_time_share=kinds["time"] / rows,
            unlisted_share=tally.unlisted / rows,
            bad_share=tally.reasons.total() / rows,
            rows_ratio=new_rows / usual_rows if usual_rows and new_rows else None,
            rating_shift=rating_shift,
            amount_ratio=details.mean_amount / median(amounts) if amounts and details.mean_amount is not None else None,
        )

    def _causes(self, load: Load) -> str:
        reasons = self.tallies[load.batch].reasons
        causes = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(3))
        scale = f" The scale is {self.scale[0]:g} to {self.scale[1]:g} (validation.rating_scale)." if self.scale else ""
        return (
            f"Commonest causes: {causes}.{scale if clean.OFF_SCALE in reasons else ''} The quarantine table has "
            "the lines. Correct them, or raise validation.max_bad_share."
        )

    def _doubtful_signs(self) -> dict[int, str]:
        """A file of returns may follow sales. A data set that starts mostly negative has a bank's signs."""
        tallies = self.tallies.values()
        mostly_negative = 2 * sum(tally.negative for tally in tallies) > sum(tally.good for tally in tallies)
        if (
            not mostly_negative
            or self.work.settings.source.spend_is_negative is not None
            or self.ledger.having("loaded")
        ):
            return {}
        fix = "If that is spending, set source.spend_is_negative = true; if they are refunds, false."
        return dict.fromkeys(self.tallies, f"Most of its amounts are negative. {fix}")

    def _has_accepted_spellings(self, load: Load) -> bool:
        """It was held for respelling known ids, and the user says that they are right."""
        retried = load.details.retries
        return load.details.insisted and retried is not None and self.ledger[retried].details.respelt

    def _strangers(self) -> dict[int, str]:
        """The files that plainly belong to another data set, each with the evidence."""
        replaced = {batch for load in self.landed for batch in load.details.replaces}
        loaded = [load for load in self.ledger.having("loaded") if load.kept and load.batch not in replaced]
        sound = [
            o for o in self.landed if self.tallies[o.batch].reasons.total() <= self.settings.max_bad_share * o.rows
        ]
        reference = (loaded or sound or self.landed)[0]
        evidence = {load.batch: _other_columns(load, reference) for load in self.landed}
        sizeable = [load for load in self.landed if self.tallies[load.batch].good >= _ENOUGH_ROWS]
        sizeable = [load for load in sizeable if not self._has_accepted_spellings(load)]
        if sizeable and sum(load.kept for load in loaded) >= _ENOUGH_ROWS:
            known = self.work.tables.read("interactions").where(among(batches(loaded)))
            strange = batches(sizeable)
            for key in ("item_id", "user_id"):
                familiar = (
                    clean.familiar_batches(self.raw.where(among(strange)), known, key).collect() if strange else []
                )
                strange -= {row["batch"] for row in familiar}
            self.unfamiliar = {batch for batch in strange if not evidence[batch]}
            for batch in self.unfamiliar:
                evidence[batch] = "It shares no customer and no item with the loaded rows."
        fix = "Give it a home of its own with --home, or set validation.one_data_set = false."
        return {batch: f"{sign} {fix}" for batch, sign in evidence.items() if sign}


def _kind(reason: str) -> str:
    known = {clean.OFF_SCALE: "scale", clean.TOO_EARLY: "time", clean.IN_FUTURE: "time", clean.UNLISTED: "unlisted"}
    return known.get(reason) or ("missing" if reason.startswith("no ") else "malformed")


def _other_columns(load: Load, reference: Load) -> str:
    """A file with no values at all, such as a wish list, may join any data set."""
    mine, theirs = _values(load), _values(reference)
    items = {re.sub(r"[\W_]", "", each.details.mapping["item"]).lower() for each in (load, reference)}
    opposite = {frozenset(values - {"times"}) for values in (mine, theirs)} == {
        frozenset({"ratings"}),
        frozenset({"amounts"}),
    }
    if opposite or (mine and theirs and mine != theirs and len(items) > 1):
        return f"It has {_columns(load)}, and {reference.file} has {_columns(reference)}."
    return ""


def _values(load: Load) -> set[str]:
    names = {"rating": "ratings", "amount": "amounts", "quantity": "amounts", "price": "amounts", "time": "times"}
    return {name for role, name in names.items() if role in load.details.mapping}


def _columns(load: Load) -> str:
    return f"{' and '.join(sorted(_values(load)))} by '{load.details.mapping['item']}'"
