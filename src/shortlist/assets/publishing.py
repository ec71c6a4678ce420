"""The champions, the published tables and the report. Runs, refreshes and rollbacks share these assets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import dagster as dg

from shortlist.assets import metadata
from shortlist.assets.lists import REFRESH, ROLLBACK, changed_lists, due_lists, raise_held_back, refit_only
from shortlist.assets.models import place_data, training_data
from shortlist.assets.preparation import EVENTS, GROUPS
from shortlist.assets.steps import Step, StepEvent, list_asset, step
from shortlist.config.list_names import DEFAULT_LIST, suffixed
from shortlist.config.settings import Settings
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.measure.report import can_report, write_reports
from shortlist.pipeline.publish import publishing
from shortlist.pipeline.publish.checks import CHECKS, ListCheck
from shortlist.pipeline.publish.refresh import refresh
from shortlist.pipeline.publish.rollback import roll_back, rollback_target
from shortlist.pipeline.train import rating_champion as ratings
from shortlist.pipeline.train.champion import Champion, release_training_data, select_champion
from shortlist.pipeline.train.nightly import refit_champion
from shortlist.storage.list_tables import LIST_TABLES

_PUBLISHED = {
    "recommendations": "One row per customer and rank: the item, its title and the reason. The checks run before the "
    "table is replaced, and if one fails the earlier lists stand. Restricted.",
    "similar_items": "One row per item and rank: the items most like it, by the published model.",
    "fallback_recommendations": "One row per rank: the list, under the rules, for a customer who is not in the data.",
    "shown": "Under rotation, one row per customer and item: for how many days it has been on their list. Restricted.",
    "publications": "One row per publication: its model, its rules and the version of each of its tables.",
}


def _changes_the_list(step: Step) -> bool:
    return step.work in changed_lists(step)


def _with_champions(step: Step) -> set[str]:
    """The lists whose champion this run has trained."""
    return step.work.keep("lists with champions", None, set)


def champion_asset(name: str, settings: Settings) -> dg.AssetsDefinition:
    asset = list_asset(
        "champion",
        name,
        deps=[suffixed("leaderboard", name), "customer_features", *training_data(settings)],
        description="The model to publish: the best one, refitted on all the data and registered in MLflow as a "
        "pyfunc. After a rollback, the earlier one.",
        group_name="publish",
        kinds={"numpy", "mlflow"},
    )

    @step(asset, list_name=name, when=_changes_the_list, needs_input=False)  # a rollback usually prepares nothing
    def champion(step: Step) -> Iterator[StepEvent]:
        work = step.work
        if step.job == ROLLBACK:
            chosen = rollback_target(work)
        elif check := refit_only(step, work):
            step.tag("models", "refitted, not compared")
            chosen = refit_champion(work, check, step.options.accept)
        else:
            chosen = select_champion(work, step.options.accept)
        _with_champions(step).add(name)
        yield dg.MaterializeResult(
            metadata=metadata.champion_metadata(chosen) | metadata.registered_model_metadata(work, chosen.mlflow_run)
        )

    return champion


def publication_assets(name: str, settings: Settings) -> dg.AssetsDefinition:
    """One list's published tables. Those that all lists share go with the top-level list's."""
    kinds = [kind for kind in _PUBLISHED if kind in LIST_TABLES or name == DEFAULT_LIST]
    deps = list(dict.fromkeys([suffixed("champion", name), *EVENTS, *GROUPS, *place_data(settings)]))
    shared = {"deps": deps, "group_name": "publish", "kinds": {"spark", "deltalake"}}
    lists = suffixed("recommendations", name)

    @step(
        *(list_asset(kind, name, description=_PUBLISHED[kind], **shared) for kind in kinds),
        checks=[dg.AssetCheckSpec(check, asset=lists, description=text) for check, text in CHECKS.items()],
        list_name=name,
        when=_changes_the_list,
    )
    def publication(step: Step) -> Iterator[StepEvent]:
        work = step.work
        try:
            _publish(step)
        except publishing.ChecksFailed as rejection:
            step.tag(
                suffixed("not_published", name), ", ".join(one.check for one in rejection.findings if one.holds_back)
            )
            yield from _check_results(lists, rejection.findings)
            raise
        live = work.live_publication()
        assert live
        published = Champion(**live.details)
        origin = metadata.publication_metadata(live) | metadata.mlflow_metadata(work, published.mlflow_run)
        for table in filter(work.lake.exists, map(work.table, kinds)):
            yield step.written(table, origin | (_unchecked(published.findings) if table == lists else {}))
        yield from _check_results(lists, published.findings)

    return publication


def _publish(step: Step) -> None:
    work = step.work
    if step.job == ROLLBACK:
        roll_back(work)
    elif step.job == REFRESH:
        refresh(work, step.options.accept)
    else:
        if all(one.list_name in _with_champions(step) for one in due_lists(step)):
            release_training_data(work)
        publishing.publish(work, step.options.accept)


def _check_results(table: str, checks: list[ListCheck]) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            asset_key=table,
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
    work = step.work
    if not any(map(can_report, work.all_lists())):
        return False
    return bool(changed_lists(step)) or any(load.run == work.run_id for load in Ledger.open(work.lake).loads)


def report_asset(list_names: Sequence[str]) -> dg.AssetsDefinition:
    asset = dg.AssetSpec(
        "report",
        deps=[
            *("ledger", "quarantine", "identities", "catalogue", "item_profile", "profile", "anonymised_transactions"),
            *("splits", "publications"),
            *(suffixed(table, name) for name in list_names for table in ("leaderboard", "recommendations")),
        ],
        description="For each list, a page on the data, privacy, the models and the lists. It names no customer. "
        "As a run's last step, it also fails the run if one of several lists was held back.",
        group_name="publish",
        kinds={"html"},
    )

    @step(asset, when=lambda _: True, needs_input=len(list_names) == 1)
    def report(step: Step) -> Iterator[StepEvent]:
        if _changes_the_report(step):
            home, page, live = step.work.home, write_reports(step.work), step.work.live_publication()
            about = metadata.publication_metadata(live) if live else {}
            yield dg.MaterializeResult(
                metadata={"page": metadata.report_link(home, page)} | about | metadata.file_metadata(home, page)
            )
        raise_held_back(step)

    return report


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
