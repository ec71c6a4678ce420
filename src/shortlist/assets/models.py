"""One asset for each model, and the leaderboard that ranks them."""

import inspect
from typing import Any

import dagster as dg

from shortlist.assets.resources import ShortlistResource
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.train import training
from shortlist.pipeline.train.candidates import MODEL_FAILURES, candidates, leave_out, why_left_out
from shortlist.pipeline.workspace import Workspace, log


def model_asset(key: str, spec: ModelSpec) -> dg.AssetsDefinition:
    summary = (inspect.getdoc(spec.model_class) or spec.name).splitlines()[0]

    @dg.asset(
        key=["model", key],
        deps=["splits"],
        description=f"`{spec}`. {summary} Chosen on validation data, and reported on test data.",
        group_name="models",
        kinds={"spark" if spec.model_class.needs_spark else "numpy", "mlflow"},
    )
    def model(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
        with shortlist.step() as work:
            if (wanted := candidates(work.settings).get(key)) is None:
                return dg.MaterializeResult(metadata={"left_out": "It is not among this run's models."})
            return dg.MaterializeResult(metadata=_measure(work, key, wanted))

    return model


def _measure(work: Workspace, key: str, spec: ModelSpec) -> dict[str, Any]:
    """Measure a model, or leave it out. Returns the metadata that says which."""
    if reason := why_left_out(spec, training.everything(work), work.settings):
        log.info("%s: left out, as it %s", spec, reason)
        return {"left_out": f"It {reason}."}
    try:
        measured = training.measure(work, key, spec)
    except MODEL_FAILURES as error:
        return {"left_out": f"It failed: {leave_out(spec, error, is_named=bool(work.settings.models))}"}
    result = measured.assessment
    return {
        "mlflow_run": dg.MetadataValue.url(work.tracker.url(measured.run.id)),
        "settings": result.settings,
        "trials": len(result.trials),
        "fit_seconds": result.fit_seconds,
        "score_seconds": result.score_seconds,
        **result.test,
    }


def leaderboard_asset(specs: dict[str, ModelSpec]) -> dg.AssetsDefinition:
    @dg.asset(
        deps=[dg.AssetKey(["model", key]) for key in specs],
        description="One row per model, best on validation first: test metrics, times and the MLflow run.",
        group_name="models",
        kinds={"deltalake"},
    )
    def leaderboard(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
        with shortlist.step() as work:
            # The assets were made when the definitions loaded, and this run's settings may name other models.
            wanted = candidates(work.settings)
            for key, spec in wanted.items():
                if key not in specs:
                    _measure(work, key, spec)
            rows = training.write_leaderboard(work, wanted)
            objective = work.lake.note("leaderboard")["objective"]
        columns = ("model", f"validation_{objective}", objective, "rmse", "fit_seconds", "score_seconds")
        records = [dg.TableRecord({name: row.get(name) for name in columns}) for row in rows]
        schema = dg.TableSchema([dg.TableColumn(name, "string" if name == "model" else "float") for name in columns])
        return dg.MaterializeResult(
            metadata={"best": rows[0]["model"], "models": dg.MetadataValue.table(records, schema)}
        )

    return leaderboard
