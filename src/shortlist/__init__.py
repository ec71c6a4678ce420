"""Ratings or transactions in, recommendation tables out."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shortlist.errors import InputError, ShortlistError

if TYPE_CHECKING:
    from shortlist.api.comparing import evaluate
    from shortlist.api.diagnosis import doctor
    from shortlist.api.forgetting import forget
    from shortlist.api.frames import FittedModel, fit, predict, recommend
    from shortlist.api.published import predict_file, report, rollback
    from shortlist.api.runs import FilesTurnedAway, RunResult, ingest, init, maintain, refresh, run
    from shortlist.api.tables import export, table

# These libraries report their use to their makers unless told not to.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "true")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
# LightGBM's threads would spin while they wait for each other, which on a busy machine makes it many times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# Imported on first use, so that a command which needs none of them starts at once.
_MODULES = {
    **dict.fromkeys(("FittedModel", "fit", "predict", "recommend"), "frames"),
    "doctor": "diagnosis",
    "evaluate": "comparing",
    "forget": "forgetting",
    **dict.fromkeys(("FilesTurnedAway", "RunResult", "ingest", "init", "maintain", "refresh", "run"), "runs"),
    **dict.fromkeys(("predict_file", "report", "rollback"), "published"),
    **dict.fromkeys(("export", "table"), "tables"),
}

__all__ = [
    "FilesTurnedAway",
    "FittedModel",
    "InputError",
    "RunResult",
    "ShortlistError",
    "doctor",
    "evaluate",
    "export",
    "fit",
    "forget",
    "ingest",
    "init",
    "maintain",
    "predict",
    "predict_file",
    "recommend",
    "refresh",
    "report",
    "rollback",
    "run",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shortlist' has no attribute '{name}'")
    return getattr(import_module(f"shortlist.api.{_MODULES[name]}"), name)
