"""The step that takes in files, with its tables and their checks.

It is one step because its parts write each other's tables: any file can add to `quarantine` and `ledger`, and an
item table is taken out again when the events named with it are refused.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from shortlist.assets.metadata import report_link
from shortlist.assets.steps import Step, StepEvent, step
from shortlist.expectations.reports import Report
from shortlist.expectations.suites import SUITES
from shortlist.pipeline.ingest.attributes import load_attributes
from shortlist.pipeline.ingest.commit import validate_and_commit
from shortlist.pipeline.ingest.ledger import FATES, TURNED_AWAY, Ledger, Load
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.unattended import unresolved_files
from shortlist.pipeline.workspace import Workspace, digest

_TABLES = {
    "items": ("One row per item of the item files: title, category, postcode, tags and attributes.", []),
    "users": ("One row per customer of the customer files, with their attributes. Restricted.", []),
    "raw_interactions": ("Every row of every file of events as it was read, one commit per file. Restricted.", []),
    "interactions": (
        "One row per valid rating, purchase, refund or signal. Validated before it is written. Restricted.",
        ["raw_interactions", "items"],
    ),
    "quarantine": (
        "One row per row that was set aside, with its file, line and reason. Restricted.",
        ["raw_interactions", "items"],
    ),
    "ledger": ("One row per file that was offered, and what became of its rows. Restricted.", ["raw_interactions"]),
}
_VALIDATED = ("interactions", "quarantine")
_WITH_FILES = ("items", "users", "interactions")
_SUITES = SUITES | {"custom": "The expectations under validation.expectations in shortlist.toml."}
_ACCEPTED = "files_accepted"
_ACCEPTED_MEANS = "Passes if no file of this run was refused or held, and no such file is still in the inbox."
_MOST_LINES, _MOST_IN_A_SENTENCE = 50, 3


class Files(dg.Config):
    """What to take in or out, beside the inbox."""

    events: list[str] = Field([], description="Files, folders or globs of ratings or transactions.")
    items: list[str] = Field([], description="Item tables.")
    users: list[str] = Field([], description="Customer tables.")
    reload: bool = Field(False, description="Read these files again even if they were loaded before.")
    replace: list[str] = Field([], description="Loaded files, by name or batch number, that `events` replace.")
    withdraw: list[str] = Field([], description="Loaded files, by name or batch number, to take out.")


@step(
    *(
        dg.AssetSpec(
            table,
            deps=deps,
            description=description,
            group_name="ingest",
            kinds={"spark", "deltalake", "greatexpectations"} if table in _VALIDATED else {"deltalake"},
        )
        for table, (description, deps) in _TABLES.items()
    ),
    checks=[
        *(dg.AssetCheckSpec(name, asset="interactions", description=text) for name, text in _SUITES.items()),
        *(dg.AssetCheckSpec(_ACCEPTED, asset=table, description=_ACCEPTED_MEANS) for table in _WITH_FILES),
    ],
    when=lambda _: True,
    config=Files,
)
def load_files(step: Step) -> Iterator[StepEvent]:
    # Kept, so that a retry after a fault in validation does not replace or withdraw files a second time.
    step.work.keep("files read", None, lambda: _read_files(step.work, Files(**step.context.op_config)))
    yield from _results(step, validate_and_commit(step.work))


def _read_files(work: Workspace, files: Files) -> None:
    load_attributes(work, "items", files.items, insist=files.reload, with_events=bool(files.events))
    load_attributes(work, "users", files.users, insist=files.reload, with_events=bool(files.events))
    load_raw(work, Request(files.events, files.replace, files.withdraw, files.reload))


def _results(step: Step, reports: dict[str, Report]) -> Iterator[StepEvent]:
    ledger = Ledger.open(step.work.lake)
    new = [load for load in ledger.loads if load.run == step.work.run_id]
    unresolved = unresolved_files(step.work, ledger)
    suites = {name: _suite_check(step, ledger, name, reports.get(name, Report()), unresolved) for name in _SUITES}
    for table in filter(step.work.lake.exists, _TABLES):
        own = [load for load in new if load.table == table]
        metadata = {fate: sum(getattr(load, fate) for load in own) for fate in FATES} if table in _WITH_FILES else {}
        metadata |= _lines("files", [load.describe() for load in own])
        if table == "interactions":
            metadata |= {f"not checked: {name}": report.skipped for name, report in reports.items() if report.skipped}
            metadata |= {} if reports else {"not checked": "No new file of events was read."}
        yield step.written(table, metadata, _content_version(ledger, table))
    yield from filter(None, suites.values())
    for table in _WITH_FILES:
        if any(load.table == table for load in ledger.loads):
            yield _accepted_check(table, [load for load in unresolved if load.table == table])
    for status in TURNED_AWAY:
        if names := [load.file for load in new if load.status == status]:
            step.tag(status, _sentence(names, ", "))
    if earlier := [load.file for load in unresolved if load not in new]:
        step.tag("still_in_inbox", _sentence(earlier, ", "))
    for load in [load for load in new if load.status in TURNED_AWAY][:_MOST_LINES]:
        step.context.log.error(load.reason)


def _content_version(ledger: Ledger, table: str) -> str:
    """Changes when the table's rows do, and not with each run or compaction."""
    loads = ledger.loads
    if table in _WITH_FILES:
        loads = [load for load in ledger.having("loaded", table=table) if load.kept]
    return digest([(load.batch, load.status, load.kept) for load in loads])


def _suite_check(
    step: Step, ledger: Ledger, suite: str, report: Report, unresolved: list[Load]
) -> dg.AssetCheckResult | None:
    """None if the suite checked nothing. It fails for as long as a file that it refused is in the inbox."""
    earlier = [load for load in unresolved if load.details.refused_by == suite and load.run != step.work.run_id]
    findings = [f"{ledger[failure.batch].file}: {failure.message}." for failure in report.failures]
    findings += [f"Still in the inbox: {load.reason}" for load in earlier]
    if not (findings or report.results):
        return None
    is_critical = earlier or any(failure.critical for failure in report.failures)
    link = {"data_docs": report_link(step.work.home, report.page)} if report.page else {}
    return dg.AssetCheckResult(
        asset_key="interactions",
        check_name=suite,
        passed=not findings,
        severity=dg.AssetCheckSeverity.ERROR if is_critical else dg.AssetCheckSeverity.WARN,
        description=_sentence(findings) or None,
        metadata=_lines("findings", findings) | link,
    )


def _accepted_check(table: str, unresolved: list[Load]) -> dg.AssetCheckResult:
    reasons = [load.reason for load in unresolved]
    return dg.AssetCheckResult(
        asset_key=table,
        check_name=_ACCEPTED,
        passed=not reasons,
        description=_sentence(reasons) or None,
        metadata=_lines("files", reasons),
    )


def _sentence(parts: list[str], separator: str = " ") -> str:
    return separator.join(_first(parts, _MOST_IN_A_SENTENCE))


def _lines(label: str, lines: list[str]) -> dict[str, Any]:
    """As text, which Dagster shows in place. JSON would be behind a link."""
    return {label: "\n".join(_first(lines, _MOST_LINES))} if lines else {}


def _first(parts: list[str], count: int) -> list[str]:
    return [*parts[:count], *([f"and {len(parts) - count} more"] if len(parts) > count else [])]
