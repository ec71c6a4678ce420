"""Logs runs to MLflow, and registers, promotes and deletes models."""

import os
import tempfile
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from shutil import copytree, rmtree
from typing import Any

from shortlist.config.redaction import redact
from shortlist.storage.home import Home
from shortlist.storage.schema import EVENT_COLUMNS
from shortlist.tracking.store import CHAMPION, Store

MLFLOW_PORT = 5000
ALIAS = "champion"
_RECOMMENDER = "model/data/recommender"
_SERVING_NEEDS = ("numba", "numpy", "pandas", "pyarrow", "pydantic", "scipy", "threadpoolctl")


@dataclass(frozen=True)
class Run:
    """An MLflow run."""

    tracker: Tracker
    id: str

    def log(
        self, parameters: Mapping[str, Any] | None = None, metrics: Mapping[str, float] | None = None, step: int = 0
    ) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        self.tracker.client.log_batch(
            self.id,
            params=[Param(name, redact(str(value))) for name, value in (parameters or {}).items()],
            # MLflow allows no @ in a name.
            metrics=[Metric(name.replace("@", "_at_"), value, now, step) for name, value in (metrics or {}).items()],
        )


class Tracker(Store):
    """A home's experiment and registered models."""

    def url(self, run_id: str) -> str:
        server = os.environ.get("SHORTLIST_MLFLOW_URL", self.server or f"http://127.0.0.1:{MLFLOW_PORT}")
        return f"{server}/#/experiments/{self.experiment}/runs/{run_id}"

    @contextmanager
    def run(self, name: str, tags: Mapping[str, Any], parent: Run | None = None) -> Iterator[Run]:
        """Start a run. It ends as failed if the block raises, or if it has the tag `error`."""
        labels = {key: redact(str(value)) for key, value in tags.items()}
        if parent:
            labels["mlflow.parentRunId"] = parent.id
        run = Run(self, self.client.create_run(self.experiment, tags=labels, run_name=name).info.run_id)
        try:
            yield run
        except BaseException:
            self.client.set_terminated(run.id, "FAILED")
            raise
        self.client.set_terminated(run.id, "FAILED" if "error" in tags else "FINISHED")

    def register(self, run: Run, saved: Path, model: str) -> int:
        """Log a saved recommender as a pyfunc, and return its version in the registry."""
        import mlflow.pyfunc

        with tempfile.TemporaryDirectory(dir=self.home.work) as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*input example")  # one would have to name a customer
            mlflow.pyfunc.save_model(
                f"{scratch}/model",
                loader_module="shortlist.serving",
                data_path=str(saved),
                # The code travels with the model, which therefore loads wherever these libraries are.
                code_paths=[str(Path(__file__).parents[1])],
                pip_requirements=[f"{package}=={version(package)}" for package in _SERVING_NEEDS],
                signature=_signature(),
            )
            self.client.log_artifacts(run.id, f"{scratch}/model", "model")
        if not (kept := saved_model(self.home, run.id)).exists():
            copytree(saved, kept)  # a server took it, and later runs load it from the home
        if (name := model.format(self.name)) not in self.registered_models():
            self.client.create_registered_model(name)
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        return int(self.client.create_model_version(name, source, run.id).version)

    def log_file(self, run_id: str, file: Path) -> None:
        """Add a file to an earlier run's artifacts. The client would reuse the folder that it knew before a move."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        get_artifact_repository(self.client.get_run(run_id).info.artifact_uri, self.uri).log_artifact(str(file))

    def upload_changes(self, run_id: str, files: Iterable[Path]) -> None:
        """Send changed files of a run's saved recommender to the tracking server, if one keeps the models."""
        for file in files if self.server else ():
            self.client.log_artifact(run_id, str(file), _RECOMMENDER)

    def promote(self, model_version: int, model: str = CHAMPION) -> None:
        """Give a version the champion's alias."""
        self.client.set_registered_model_alias(model.format(self.name), ALIAS, str(model_version))

    def delete_models(self) -> None:
        """Delete every stored model and other artifact. Runs keep their figures."""
        for name in self.registered_models():
            for alias in self.client.get_registered_model(name).aliases:
                self.client.delete_registered_model_alias(name, alias)
            for stored in self.client.search_model_versions(f"name = '{name}'"):
                self.client.delete_model_version(name, stored.version)
        self._delete_artifacts()

    def delete_registered_model(self, model: str) -> None:
        """Delete one registered model, if there is such a one, with what is stored of all its versions."""
        if (name := model.format(self.name)) in self.registered_models():
            for stored in self.client.search_model_versions(f"name = '{name}'"):
                self._delete_artifacts(stored.run_id)
            self.client.delete_registered_model(name)

    def prune(self, retention_days: int, keep: Collection[str]) -> int:
        """Delete the models that were replaced before the retention period, except those of the runs in `keep`."""
        cutoff, pruned = (time.time() - retention_days * 86_400) * 1000, 0
        for name in self.registered_models():
            versions = sorted(self.client.search_model_versions(f"name = '{name}'"), key=lambda v: int(v.version))
            in_use = {str(number) for number in self.client.get_registered_model(name).aliases.values()}
            for old, successor in pairwise(versions):
                if successor.creation_timestamp < cutoff and str(old.version) not in in_use and old.run_id not in keep:
                    self.client.delete_model_version(name, old.version)
                    self._delete_artifacts(old.run_id)
                    pruned += 1
        return pruned

    def _delete_artifacts(self, run_id: str | None = None) -> None:
        """Delete the artifacts of one run or of all, on the server and in the home."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        if self.server:
            stored = get_artifact_repository(self.client.get_experiment(self.experiment).artifact_location, self.uri)
            for folder in stored.list_artifacts():
                if run_id in (None, folder.path):
                    stored.delete_artifacts(folder.path)
        if (artifacts := self.home.mlflow / "artifacts" / (run_id or "")).exists():
            rmtree(artifacts)


def saved_model(home: Home, run_id: str) -> Path:
    """The folder of the recommender that a run registered."""
    return home.mlflow / "artifacts" / run_id / "artifacts" / _RECOMMENDER


def _signature() -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    values = [column.name for column in EVENT_COLUMNS if not column.restricted]
    optional: dict[str, Any] = {"item_id": "string", "within": "string", **dict.fromkeys(values, AnyType())}
    inputs = [ColSpec("string", "user_id"), *(ColSpec(kind, name, required=False) for name, kind in optional.items())]
    return ModelSignature(Schema([*inputs]), params=ParamSchema([ParamSpec("n", "long", 20)]))
