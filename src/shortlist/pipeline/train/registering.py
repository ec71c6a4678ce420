"""Fits a model on all the data, and enters it in MLflow's registry."""

import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

from shortlist.evaluation import Bench
from shortlist.models import storage
from shortlist.models.base import Model
from shortlist.models.dataset import Dataset
from shortlist.models.recommender import Recommender
from shortlist.models.rules.scope import Scope
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.workspace import Workspace
from shortlist.tracking import Run


def timed_fit(bench: Bench, model: Model[Any], data: Dataset) -> tuple[Recommender, float]:
    started = perf_counter()
    return bench.refit(model, data), perf_counter() - started


def register(
    work: Workspace, run: Run, recommender: Recommender, fit_seconds: float, name: str, scope: Scope | None = None
) -> int:
    """Log the model with its settings and the files that it learnt from. Returns its version."""
    run.log(recommender.model.config.model_dump(mode="json"), {"fit_seconds": fit_seconds})
    loads = [load for load in Ledger.open(work.lake).loads if load.status == "loaded"]
    inputs = [load.model_dump(include={"batch", "table", "file", "sha256", "kept"}) for load in loads]
    work.tracker.client.log_dict(run.id, {"files": inputs}, "inputs.json")
    with tempfile.TemporaryDirectory(dir=work.home.work) as scratch:
        recommender.save(saved := Path(scratch) / "recommender")
        if scope:
            storage.replace(saved, "scope", scope.shareable(work.settings.privacy.k).state())
        return work.tracker.register(run, saved, name)
