"""One asset for each model, and the leaderboard that ranks them."""

import inspect
from typing import Any

import dagster as dg

from shortlist.assets.resources import ShortlistResource
from shortlist.errors import ShortlistError
from shortlist.models.registry import ModelSpec
from shortlist.pipeline import training
from shortlist.pipeline.candidates import why_left_out
from shortlist.pipeline.workspace import log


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
            if reason := why_left_out(spec, training.everything(work), work.settings):
                log.info("%s: left out, as it %s", spec, reason)
                return dg.MaterializeResult(metadata={"left_out": f"It {reason}."})
            try:
                measured = training.measure(work, key, spec)
            except (ShortlistError, MemoryError) as error:
                if work.settings.models:
                    raise
                log.warning("%s is left out, as it failed: %s", spec, error)  # the night's lists need only one model
                return dg.MaterializeResult(metadata={"left_out": f"It failed: {error}"})
            result = measured.assessment
            metadata: dict[str, Any] = {
                "mlflow_run": dg.MetadataValue.url(work.tracker.url(measured.run.id)),
                "settings": result.settings,
                "trials": len(result.trials),
                "fit_seconds": result.fit_seconds,
                "score_seconds": result.score_seconds,
            }
            return dg.MaterializeResult(metadata=metadata | result.test)

    return model


def leaderboard_asset(specs: dict[str, ModelSpec]) -> dg.AssetsDefinition:
    @dg.asset(
        deps=[dg.AssetKey(["model", key]) for key in specs],
        description="One row per model, best on validation first: test metrics, times and the MLflow run.",
        group_name="models",
        kinds={"deltalake"},
    )
    def leaderboard(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
        with shortlist.step() as work:
            rows = training.write_leaderboard(work, specs)
            objective = work.lake.note("leaderboard")["objective"]
        columns = ("model", f"validation_{objective}", objective, "rmse", "fit_seconds", "score_seconds")
        records = [dg.TableRecord({name: row.get(name) for name in columns}) for row in rows]
        schema = dg.TableSchema([dg.TableColumn(name, "string" if name == "model" else "float") for name in columns])
        return dg.MaterializeResult(
            metadata={"best": rows[0]["model"], "models": dg.MetadataValue.table(records, schema)}
        )

    return leaderboard
