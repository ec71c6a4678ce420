"""From files to trusted tables."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from shortlist.assets.resources import ShortlistResource, report_link, table_facts
from shortlist.expectations.reports import Report
from shortlist.expectations.suites import SUITES
from shortlist.pipeline.ingest.attributes import Table, load_attributes
from shortlist.pipeline.ingest.commit import validate_and_commit
from shortlist.pipeline.ingest.ledger import FATES, TURNED_AWAY, Ledger, Load
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.workspace import Workspace

_CHECKS = SUITES | {"custom": "The expectations under validation.expectations in shortlist.toml."}
_ACCEPTED = "files_accepted"
_ACCEPTED_MEANS = "No file of this run was refused or held. The rows of one that was are in quarantine alone."
_MOST_LINES = 50


class Files(dg.Config):
    files: list[str] = Field([], description="Files, folders or globs to take in, beside the inbox.")
    reload: bool = Field(False, description="Read `files` again even if they were loaded before.")


class EventFiles(Files):
    replace: list[str] = Field([], description="Loaded files, by name or batch number, that `files` replace.")
    withdraw: list[str] = Field([], description="Loaded files, by name or batch number, to take out.")


def _attribute_asset(table: Table, description: str) -> dg.AssetsDefinition:
    @dg.asset(
        name=table,
        description=description,
        group_name="ingest",
        kinds={"deltalake"},
        check_specs=[dg.AssetCheckSpec(_ACCEPTED, asset=table, description=_ACCEPTED_MEANS)],
    )
    def attributes(
        context: dg.AssetExecutionContext, config: Files, shortlist: ShortlistResource
    ) -> Iterator[dg.MaterializeResult[None]]:
        ops: Any = context.run.run_config.get("ops", {})
        events = ops.get("raw_interactions", {}).get("config", {}).get("files")
        with shortlist.step() as work:
            loads = load_attributes(work, table, config.files, insist=config.reload, with_events=bool(events))
            metadata = table_facts(work, table) | _load_facts(loads)
        yield dg.MaterializeResult(metadata=metadata, check_results=[_accepted(table, loads)])

    return attributes


items = _attribute_asset("items", "One row per item of the item files: title, category, postcode, tags and attributes.")
users = _attribute_asset("users", "One row per customer of the customer files, with their attributes. Restricted.")


@dg.asset(
    description="Every row of every file of ratings or transactions as it was read, one commit per file. Restricted.",
    group_name="ingest",
    kinds={"deltalake"},
)
def raw_interactions(config: EventFiles, shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        loads = load_raw(work, Request(config.files, config.replace, config.withdraw, config.reload))
        facts = table_facts(work, "raw_interactions") if work.lake.exists("raw_interactions") else {}
        return dg.MaterializeResult(metadata=facts | {"new_files": len(loads), "new_rows": sum(o.rows for o in loads)})


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table,
            deps=[raw_interactions, items],
            description=description,
            group_name="ingest",
            kinds={"spark", "deltalake", "greatexpectations"},
        )
        for table, description in {
            "interactions": "One row per valid rating, purchase or refund. Validated before it is written. Restricted.",
            "quarantine": "One row per row that was set aside, with its file, line and reason. Restricted.",
        }.items()
    ],
    check_specs=[
        dg.AssetCheckSpec(name, asset="interactions", description=description)
        for name, description in (_CHECKS | {_ACCEPTED: _ACCEPTED_MEANS}).items()
    ],
)
def validation(shortlist: ShortlistResource) -> Iterator[dg.MaterializeResult[None]]:
    with shortlist.step() as work:
        reports = validate_and_commit(work)
        ledger = Ledger.open(work.lake)
        loads = [load for load in ledger.loads if load.run == work.run_id and load.table == "interactions"]
        checks = [_suite_check(work, ledger, name, reports.get(name, Report())) for name in _CHECKS]
        checks.append(_accepted("interactions", loads))
        facts = table_facts(work, "interactions") | _load_facts(loads), table_facts(work, "quarantine")
    yield dg.MaterializeResult(asset_key="interactions", metadata=facts[0], check_results=checks)
    yield dg.MaterializeResult(asset_key="quarantine", metadata=facts[1])


def _suite_check(work: Workspace, ledger: Ledger, name: str, report: Report) -> dg.AssetCheckResult:
    findings = [f"{ledger[failure.batch].file}: {failure.message}" for failure in report.failures]
    critical = any(failure.critical for failure in report.failures)
    return dg.AssetCheckResult(
        asset_key="interactions",
        check_name=name,
        passed=not findings,
        severity=dg.AssetCheckSeverity.ERROR if critical else dg.AssetCheckSeverity.WARN,
        metadata=_lines("findings", findings)
        | ({"data_docs": report_link(work.home, report.page)} if report.page else {}),
    )


def _accepted(table: str, loads: list[Load]) -> dg.AssetCheckResult:
    reasons = [load.reason for load in loads if load.status in TURNED_AWAY]
    return dg.AssetCheckResult(
        asset_key=table, check_name=_ACCEPTED, passed=not reasons, metadata=_lines("files", reasons)
    )


def _load_facts(loads: list[Load]) -> dict[str, Any]:
    counts = {name: sum(getattr(load, name) for load in loads) for name in FATES}
    return counts | _lines("files", [load.describe() for load in loads])


def _lines(label: str, lines: list[str]) -> dict[str, Any]:
    more = [f"and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return {label: dg.MetadataValue.json([*lines[:_MOST_LINES], *more])} if lines else {}
