"""The champions and what they publish."""

from collections.abc import Iterator
from dataclasses import asdict

import dagster as dg

from shortlist.assets.resources import ShortlistResource, report_link, table_facts
from shortlist.pipeline.measure.report import write_report
from shortlist.pipeline.publish import publishing
from shortlist.pipeline.publish.checks import CHECKS, ListCheck
from shortlist.pipeline.train import rating_champion as ratings
from shortlist.pipeline.train.champion import Champion, select_champion
from shortlist.pipeline.workspace import Workspace

_TABLE = {"spark", "deltalake"}


def _origin(work: Workspace, champion: Champion) -> dict[str, dg.MetadataValue | str | int]:
    return {
        "model": champion.model,
        "model_version": champion.model_version,
        "interactions_delta_version": champion.interactions,
        "mlflow_run": dg.MetadataValue.url(work.tracker.url(champion.mlflow_run)),
    }


@dg.asset(
    deps=["leaderboard"],
    description="The best model, refitted on all the data and registered in MLflow as a pyfunc.",
    group_name="publish",
    kinds={"numpy", "mlflow"},
)
def champion(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        return dg.MaterializeResult(metadata=_origin(work, select_champion(work, shortlist.accept)))


_PUBLISHED = {
    "recommendations": "One row per customer and rank: the item, its title and the reason. The checks run before the "
    "table is replaced, and if one fails the earlier lists stand. Restricted.",
    "similar_items": "One row per item and rank: the items most like it, by the published model.",
    "fallback_recommendations": "One row per rank: the list, under the rules, for a customer who is not in the data.",
    "publications": "One row per publication: its model, its rules and the version of each of its tables.",
}


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table, deps=[champion, "identities", "catalogue"], description=text, group_name="publish", kinds=_TABLE
        )
        for table, text in _PUBLISHED.items()
    ],
    check_specs=[dg.AssetCheckSpec(name, asset="recommendations", description=text) for name, text in CHECKS.items()],
)
def publication(shortlist: ShortlistResource) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    with shortlist.step() as work:
        try:
            published = publishing.publish(work, shortlist.accept)
        except publishing.HeldBack as held:
            yield from _check_results(held.findings)
            raise
        metadata = {table: table_facts(work, table) | _origin(work, published) for table in _PUBLISHED}
    for table, facts in metadata.items():
        checks = _check_results(published.findings) if table == "recommendations" else []
        yield dg.MaterializeResult(asset_key=table, metadata=facts, check_results=checks)


def _check_results(findings: list[ListCheck]) -> list[dg.AssetCheckResult]:
    found = {name: ListCheck(name) for name in CHECKS} | {finding.check: finding for finding in findings}
    return [
        dg.AssetCheckResult(
            asset_key="recommendations",
            check_name=name,
            passed=not finding.fault,
            description=finding.fault or None,
            severity=dg.AssetCheckSeverity.WARN if finding.waived else dg.AssetCheckSeverity.ERROR,
        )
        for name, finding in found.items()
    ]


@dg.asset(
    deps=["recommendations"],
    description="One self-contained page on the data, privacy, the models and the lists. It names no customer.",
    group_name="publish",
    kinds={"html"},
)
def report(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        page = write_report(work)
        return dg.MaterializeResult(
            metadata={"page": report_link(work.home, page), "path": dg.MetadataValue.path(page)}
        )


@dg.asset(
    deps=["interactions", "items", "users", "recommendations"],
    description="The published lists with newer events and customers folded in, without retraining.",
    group_name="on_demand",
    kinds=_TABLE,
)
def refreshed_recommendations(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        refreshed = publishing.refresh(work, shortlist.accept)
        return dg.MaterializeResult(metadata=_origin(work, refreshed) if refreshed else {"left_out": "Nothing is new."})


@dg.asset(
    deps=["interactions", "items"],
    description="The best predictor of ratings by validation RMSE, refitted on all of them and registered in MLflow.",
    group_name="on_demand",
    kinds={"numpy", "mlflow"},
)
def rating_champion(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        if (built := ratings.current(work) or ratings.build(work)) is None:
            return dg.MaterializeResult(metadata={"left_out": "It needs ratings."})
        link = dg.MetadataValue.url(work.tracker.url(built.mlflow_run))
        return dg.MaterializeResult(metadata=asdict(built) | {"mlflow_run": link})
