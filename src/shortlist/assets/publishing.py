"""The champions, the published tables and the report. Runs, refreshes and rollbacks share these assets."""

from collections.abc import Iterator
from dataclasses import asdict

import dagster as dg

from shortlist.assets import metadata
from shortlist.assets.models import TRAINING_DATA
from shortlist.assets.preparation import EVENTS, GROUPS
from shortlist.assets.steps import REFRESH, ROLLBACK, Step, StepEvent, has_new_input, refit_only, step
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.measure.report import can_report, write_report
from shortlist.pipeline.publish import publishing
from shortlist.pipeline.publish.checks import CHECKS, ListCheck
from shortlist.pipeline.publish.refresh import refresh
from shortlist.pipeline.publish.rollback import roll_back, rollback_target
from shortlist.pipeline.train import rating_champion as ratings
from shortlist.pipeline.train.champion import Champion, select_champion
from shortlist.pipeline.train.nightly import refit_champion
from shortlist.storage.publications import Publications

_PUBLISHED = {
    "recommendations": "One row per customer and rank: the item, its title and the reason. The checks run before the "
    "table is replaced, and if one fails the earlier lists stand. Restricted.",
    "similar_items": "One row per item and rank: the items most like it, by the published model.",
    "fallback_recommendations": "One row per rank: the list, under the rules, for a customer who is not in the data.",
    "shown": "Under rotation, one row per customer and item: for how many days it has been on their list. Restricted.",
    "publications": "One row per publication: its model, its rules and the version of each of its tables.",
}


def _changes_the_lists(step: Step) -> bool:
    return step.job == ROLLBACK or has_new_input(step)


@step(
    dg.AssetSpec(
        "champion",
        deps=["leaderboard", "customer_features", *TRAINING_DATA],
        description="The model to publish: the best one, refitted on all the data and registered in MLflow as a "
        "pyfunc. After a rollback, the earlier one.",
        group_name="publish",
        kinds={"numpy", "mlflow"},
    ),
    when=_changes_the_lists,
    needs_input=False,  # a rollback usually prepares nothing
)
def champion(step: Step) -> Iterator[StepEvent]:
    work = step.work
    if step.job == ROLLBACK:
        chosen = rollback_target(work)
    elif check := refit_only(step):
        step.tag("models", "refitted, not compared")
        chosen = refit_champion(work, check, step.options.accept)
    else:
        chosen = select_champion(work, step.options.accept)
    yield dg.MaterializeResult(
        metadata=metadata.champion_metadata(chosen) | metadata.registered_model_metadata(work, chosen.mlflow_run)
    )


@step(
    *(
        dg.AssetSpec(
            table,
            deps=["champion", *EVENTS, *GROUPS],
            description=description,
            group_name="publish",
            kinds={"spark", "deltalake"},
        )
        for table, description in _PUBLISHED.items()
    ),
    checks=[dg.AssetCheckSpec(name, asset="recommendations", description=text) for name, text in CHECKS.items()],
    when=_changes_the_lists,
)
def publication(step: Step) -> Iterator[StepEvent]:
    work = step.work
    try:
        if step.job == ROLLBACK:
            roll_back(work)
        elif step.job == REFRESH:
            refresh(work, step.options.accept)
        else:
            publishing.publish(work, step.options.accept)
    except publishing.ChecksFailed as rejection:
        step.tag("not_published", ", ".join(check.check for check in rejection.findings if check.holds_back))
        yield from _check_results(rejection.findings)
        raise
    live = Publications.open(work.lake).live
    assert live
    published = Champion(**live.details)
    origin = metadata.publication_metadata(live) | metadata.mlflow_metadata(work, published.mlflow_run)
    for table in filter(work.lake.exists, _PUBLISHED):
        yield step.written(table, origin | (_unchecked(published.findings) if table == "recommendations" else {}))
    yield from _check_results(published.findings)


def _check_results(checks: list[ListCheck]) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            asset_key="recommendations",
            check_name=check.check,
            passed=not check.fault,
            description=check.fault or None,
            severity=dg.AssetCheckSeverity.WARN if check.waived else dg.AssetCheckSeverity.ERROR,
        )
        for check in checks
        if not check.skipped
    ]


def _unchecked(checks: list[ListCheck]) -> dict[str, str]:
    """Why each check that was not made was not."""
    reasons = dict.fromkeys(CHECKS, "there were no earlier lists to compare with")
    reasons |= dict.fromkeys(("beats_popularity", "holds_up"), "models are compared when one is trained")
    reasons |= {check.check: check.skipped for check in checks}
    return {f"not checked: {name}": reason for name, reason in reasons.items() if reason}


def _changes_the_report(step: Step) -> bool:
    """A refused file changes nothing else, and the report lists it."""
    if _changes_the_lists(step):
        return True
    return can_report(step.work.lake) and any(
        load.run == step.work.run_id for load in Ledger.open(step.work.lake).loads
    )


@step(
    dg.AssetSpec(
        "report",
        deps=[
            *("ledger", "quarantine", "identities", "catalogue", "item_profile", "profile", "anonymised_transactions"),
            *("splits", "leaderboard", "recommendations", "publications"),
        ],
        description="One self-contained page on the data, privacy, the models and the lists. It names no customer.",
        group_name="publish",
        kinds={"html"},
    ),
    when=_changes_the_report,
)
def report(step: Step) -> Iterator[StepEvent]:
    home, page = step.work.home, write_report(step.work)
    live = Publications.open(step.work.lake).live
    about = metadata.publication_metadata(live) if live else {}
    yield dg.MaterializeResult(
        metadata={"page": metadata.report_link(home, page)} | about | metadata.file_metadata(home, page)
    )


@step(
    dg.AssetSpec(
        "rating_champion",
        deps=[*EVENTS, *GROUPS],
        description="The best predictor of ratings by validation RMSE, refitted on all of them and registered in "
        "MLflow. It is built when a prediction is first asked for.",
        group_name="on_demand",
        kinds={"numpy", "mlflow"},
    )
)
def rating_champion(step: Step) -> Iterator[StepEvent]:
    if built := ratings.current(step.work) or ratings.build(step.work):
        yield dg.MaterializeResult(
            metadata=asdict(built) | metadata.registered_model_metadata(step.work, built.mlflow_run)
        )
    else:
        yield step.absent("rating_champion", "It needs ratings, and the data has none.")
