"""One asset for each model, and the leaderboard that ranks them."""

import inspect
from collections.abc import Iterator
from typing import Any

import dagster as dg

from shortlist.assets.metadata import file_metadata, mlflow_metadata
from shortlist.assets.preparation import GROUPS
from shortlist.assets.steps import Step, StepEvent, compares_models, step
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.train import training
from shortlist.pipeline.train.candidates import MODEL_FAILURES, candidates, leave_out, why_left_out
from shortlist.pipeline.workspace import log

TRAINING_DATA = ["splits", "catalogue", *GROUPS]
"""The tables that a step reads to fit a model."""
_FITTED = "fitted"


def model_asset(key: str, spec: ModelSpec) -> dg.AssetsDefinition:
    """The asset of one model, which follows the run's settings if those give it other parameters."""
    summary = (inspect.getdoc(spec.model_class) or spec.name).splitlines()[0]
    asset = dg.AssetSpec(
        ["model", key],
        deps=TRAINING_DATA,
        description=f"`{spec}`. {summary} Chosen on validation data, and reported on test data.",
        group_name="models",
        kinds={"spark" if spec.model_class.needs_spark else "numpy", "mlflow"},
    )
    check = dg.AssetCheckSpec(_FITTED, asset=asset.key, description="Passes if the model is fitted and measured.")

    @step(asset, checks=[check], when=compares_models)
    def model(step: Step) -> Iterator[StepEvent]:
        if (wanted := candidates(step.work.settings).get(key)) is None:
            reason = "It is not among this run's models."
            yield dg.AssetObservation(asset.key, description=reason, metadata={"skipped": reason})
            return
        match _measure(step, key, wanted):
            case {"skipped": reason}:
                yield step.absent(["model", key], reason)
            case {"failed": reason}:
                yield step.absent(["model", key], reason)
                yield dg.AssetCheckResult(passed=False, description=reason)
            case metadata:
                yield dg.MaterializeResult(metadata=metadata, check_results=[dg.AssetCheckResult(passed=True)])

    return model


def _outcomes(step: Step) -> dict[str, dict[str, Any]]:
    """What `_measure` has returned in this run, by model key."""
    return step.work.keep("model outcomes", None, dict)


def _measure(step: Step, key: str, spec: ModelSpec) -> dict[str, Any]:
    """Measure a model. Returns its metadata, or only why it was `skipped` or `failed`."""
    work, outcomes = step.work, _outcomes(step)
    if reason := why_left_out(spec, training.everything(work), work.settings):
        log.info("%s: left out, as it %s", spec, reason)
        return outcomes.setdefault(key, {"skipped": f"It {reason}."})
    try:
        measured = training.measure(work, key, spec)
    except MODEL_FAILURES as error:
        outcomes[key] = {"failed": f"It failed: {leave_out(spec, error, is_named=bool(work.settings.models))}"}
        step.tag("failed_models", ", ".join(name for name, outcome in outcomes.items() if "failed" in outcome))
        return outcomes[key]
    result = measured.assessment
    outcomes[key] = {
        "model": str(spec),
        **mlflow_metadata(work, measured.run.id),
        "settings": result.settings,
        "trials": len(result.trials),
        "fit_seconds": result.fit_seconds,
        "score_seconds": result.score_seconds,
        **result.test,
        **file_metadata(work.home, training.results_folder(work, key)),
    }
    return outcomes[key]


def leaderboard_asset(specs: dict[str, ModelSpec]) -> dg.AssetsDefinition:
    """The leaderboard of the models in `specs`, and of any others that a run's settings name."""

    @step(
        dg.AssetSpec(
            "leaderboard",
            deps=[*(dg.AssetKey(["model", key]) for key in specs), *TRAINING_DATA],
            description="One row per model, best on validation first: test metrics, times and the MLflow run. "
            "A model that a run names, and that has no asset, is measured here.",
            group_name="models",
            kinds={"deltalake"},
        ),
        when=compares_models,
    )
    def leaderboard(step: Step) -> Iterator[StepEvent]:
        work, wanted = step.work, candidates(step.work.settings)
        for key, spec in wanted.items():
            is_due = key not in _outcomes(step) and (specs.get(key) != spec or step.options.overrides)
            if is_due and "model" in (metadata := _measure(step, key, spec)):
                step.context.log_event(dg.AssetMaterialization(["model", key], metadata=metadata))
        rows = training.write_leaderboard(work, wanted)
        objective = work.lake.note("leaderboard")["objective"]
        columns = ("model", f"validation_{objective}", objective, "rmse", "fit_seconds", "score_seconds")
        records = [dg.TableRecord({name: row.get(name) for name in columns}) for row in rows]
        schema = dg.TableSchema([dg.TableColumn(name, "string" if name == "model" else "float") for name in columns])
        left_out = {
            f"left out: {key}": reason
            for key, outcome in _outcomes(step).items()
            if (reason := outcome.get("skipped") or outcome.get("failed"))
        }
        ranking = {"best": rows[0]["model"], "models": dg.MetadataValue.table(records, schema)}
        yield step.written("leaderboard", ranking | left_out)

    return leaderboard
