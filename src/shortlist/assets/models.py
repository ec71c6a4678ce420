"""One asset for each model, and for each list the leaderboard that ranks them."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from shortlist.assets.lists import holding_back, lists_to_compare
from shortlist.assets.metadata import file_metadata, mlflow_metadata
from shortlist.assets.preparation import GROUPS
from shortlist.assets.steps import Step, StepEvent, list_asset, step
from shortlist.config.list_names import DEFAULT_LIST
from shortlist.config.settings import Settings
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.train import training
from shortlist.pipeline.train.candidates import MODEL_FAILURES, candidates, leave_out, list_candidates, why_left_out
from shortlist.pipeline.workspace import Workspace, log, logging_for

_FITTED = "fitted"

type Outcome = dict[str, Any]
"""A model's metadata, or only why it was `skipped` or `failed`."""


def place_data(*lists: Settings) -> list[str]:
    """The tables that a step reads to find where these lists' customers shop."""
    return ["interactions", "users", "identities"] if any(settings.within for settings in lists) else []


def training_data(*lists: Settings) -> list[str]:
    """The tables that a step reads to fit a model for these lists."""
    return ["splits", "catalogue", *GROUPS, *place_data(*lists)]


def model_asset(key: str, spec: ModelSpec, lists: Sequence[Settings]) -> dg.AssetsDefinition:
    """The asset of one model, which follows the run's settings if those give it other parameters."""
    summary = (inspect.getdoc(spec.model_class) or spec.name).splitlines()[0]
    asset = dg.AssetSpec(
        ["model", key],
        deps=training_data(*lists),
        description=f"`{spec}`. {summary} Chosen on validation data, and reported on test data.",
        group_name="models",
        kinds={"spark" if spec.model_class.needs_spark else "numpy", "mlflow"},
    )
    check = dg.AssetCheckSpec(_FITTED, asset=asset.key, description="Passes if the model is fitted and measured.")

    @step(asset, checks=[check], when=lambda step: bool(lists_to_compare(step)))
    def model(step: Step) -> Iterator[StepEvent]:
        match _measure(step, key):
            case None:
                reason = "It is not among this run's models."
                yield dg.AssetObservation(asset.key, description=reason, metadata={"skipped": reason})
            case {"skipped": reason}:
                yield step.absent(["model", key], reason)
            case {"failed": reason}:
                yield step.absent(["model", key], reason)
                yield dg.AssetCheckResult(passed=False, description=reason)
            case metadata:
                yield dg.MaterializeResult(metadata=metadata, check_results=[dg.AssetCheckResult(passed=True)])

    return model


def _outcomes(work: Workspace) -> dict[str, Outcome]:
    """What has become of each of one list's models in this run, by key."""
    return work.keep(f"model outcomes of {work.list_name}", None, dict)


def _measure(step: Step, key: str) -> Outcome | None:
    """Measure a model for every list that compares it. Returns the first's outcome, with the others' objectives."""
    lists = [one for one in lists_to_compare(step) if key in list_candidates(one)]
    if not lists:
        return None
    spec, wanted = list_candidates(lists[0])[key], []
    for one in lists:
        _outcomes(one)[key] = {"failed": "Its list was held back."}
        with holding_back(step, one):
            if reason := why_left_out(spec, training.everything(one), one.settings):
                log.info("%s: left out, as it %s", spec, reason)
                _outcomes(one)[key] = {"skipped": f"It {reason}."}
            else:
                wanted.append(one)
    for group in training.sharing_fits(spec, wanted):
        _measure_group(step, group, key, spec)
    outcomes = {one.list_name: _outcomes(one)[key] for one in lists}
    if not (measured := {name: outcome for name, outcome in outcomes.items() if "model" in outcome}):
        return outcomes[lists[0].list_name]
    objectives = {
        f"{name}: {outcome['objective']}": outcome[outcome["objective"]]
        for name, outcome in measured.items()
        if name != DEFAULT_LIST and outcome["objective"] in outcome
    }
    return next(iter(measured.values())) | objectives


def _measure_group(step: Step, lists: list[Workspace], key: str, spec: ModelSpec) -> None:
    try:
        with logging_for(*lists):
            results = training.measure(lists, key, spec)
    except MODEL_FAILURES as error:
        for one in lists:
            with holding_back(step, one):
                reason = leave_out(spec, error, is_named=bool(one.settings.models))
                _outcomes(one)[key] = {"failed": f"It failed: {reason}"}
        (failed := step.work.keep("failed models", None, dict[str, None]))[key] = None
        step.tag("failed_models", ", ".join(failed))
        return
    for one, measured in zip(lists, results, strict=True):
        result = measured.assessment
        _outcomes(one)[key] = {
            "model": str(spec),
            "list": one.list_name,
            **mlflow_metadata(one, measured.run.id),
            "settings": result.settings,
            "objective": result.objective,
            "trials": len(result.trials),
            "fit_seconds": result.fit_seconds,
            "score_seconds": result.score_seconds,
            **result.test,
            **file_metadata(one.home, training.results_folder(one, key)),
        }


def leaderboard_asset(name: str, settings: Settings, specs: dict[str, ModelSpec]) -> dg.AssetsDefinition:
    """One list's leaderboard. `specs` are the models that have assets."""
    own = list(map(str, candidates(settings).values()))
    models = [dg.AssetKey(["model", key]) for key, spec in specs.items() if str(spec) in own]
    asset = list_asset(
        "leaderboard",
        name,
        deps=[*models, *training_data(settings)],
        description="One row per model, best on validation first: test metrics, times and the MLflow run. "
        "A model that a run names, and that has no asset, is measured here.",
        group_name="models",
        kinds={"deltalake"},
    )

    @step(asset, list_name=name, when=lambda step: step.work in lists_to_compare(step))
    def leaderboard(step: Step) -> Iterator[StepEvent]:
        work, wanted, table = step.work, list_candidates(step.work), step.work.table("leaderboard")
        for key, spec in wanted.items():
            is_due = key not in _outcomes(work) and (specs.get(key) != spec or step.options.overrides)
            if is_due and "model" in (metadata := _measure(step, key) or {}):
                step.context.log_event(dg.AssetMaterialization(["model", key], metadata=metadata))
        if work not in lists_to_compare(step):  # one of those models has held it back
            return
        rows = training.write_leaderboard(work, wanted)
        objective = work.lake.note(table)["objective"]
        columns = ("model", f"validation_{objective}", objective, "rmse", "fit_seconds", "score_seconds")
        records = [dg.TableRecord({name: row.get(name) for name in columns}) for row in rows]
        schema = dg.TableSchema([dg.TableColumn(name, "string" if name == "model" else "float") for name in columns])
        left_out = {
            f"left out: {key}": reason
            for key, outcome in _outcomes(work).items()
            if (reason := outcome.get("skipped") or outcome.get("failed"))
        }
        ranking = {"best": rows[0]["model"], "models": dg.MetadataValue.table(records, schema)}
        yield step.written(table, ranking | left_out)

    return leaderboard
