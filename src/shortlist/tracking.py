"""The home's MLflow store: runs for models and trials, and the registry of champions."""

import logging
import os
import sqlite3
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from shutil import rmtree
from typing import Any

from shortlist.home import Home

MLFLOW_PORT = 5000
EXPERIMENT = "shortlist"
CHAMPION = "shortlist"
"""The registered model whose lists are published."""
RATING_CHAMPION = "shortlist-ratings"
ALIAS = "champion"
_STORED_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_SERVING_NEEDS = ("lightgbm", "numba", "numpy", "pandas", "pyarrow", "pydantic", "scipy", "threadpoolctl")


def store_uri(home: Home) -> str:
    return f"sqlite:///{home.mlflow / 'mlflow.db'}"


@dataclass(frozen=True)
class Run:
    tracker: "Tracker"
    id: str

    def log(
        self, parameters: Mapping[str, Any] | None = None, metrics: Mapping[str, float] | None = None, step: int = 0
    ) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        self.tracker.client.log_batch(
            self.id,
            params=[Param(name, str(value)) for name, value in (parameters or {}).items()],
            # MLflow allows no @ in a name.
            metrics=[Metric(name.replace("@", "_at_"), value, now, step) for name, value in (metrics or {}).items()],
        )


class Tracker:
    """Uses a client of its own, so that a notebook's MLflow settings and active run are left alone."""

    def __init__(self, home: Home) -> None:
        import mlflow

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self.home = home
        (database := home.mlflow / "mlflow.db").touch()
        # MLflow keeps one connection per URI for good. With the file's number in it, a home that was
        # deleted and made again in this process gets a new one.
        uri = f"{store_uri(home)}?timeout=60.{database.stat().st_ino}"
        self.client = mlflow.MlflowClient(uri, uri)
        found, artifacts = self.client.get_experiment_by_name(EXPERIMENT), (home.mlflow / "artifacts").as_uri()
        if found is None:
            self.experiment = self.client.create_experiment(EXPERIMENT, artifacts)
        else:
            self.experiment = found.experiment_id
            if found.artifact_location != artifacts:
                _repoint(database, found.artifact_location, artifacts)
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.experiment)

    def url(self, run_id: str) -> str:
        server = os.environ.get("SHORTLIST_MLFLOW_URL", f"http://127.0.0.1:{MLFLOW_PORT}")
        return f"{server}/#/experiments/{self.experiment}/runs/{run_id}"

    @contextmanager
    def run(self, name: str, tags: Mapping[str, Any], parent: Run | None = None) -> Iterator[Run]:
        labels = {key: str(value) for key, value in tags.items()}
        if parent:
            labels["mlflow.parentRunId"] = parent.id
        run = Run(self, self.client.create_run(self.experiment, tags=labels, run_name=name).info.run_id)
        try:
            yield run
        except BaseException:
            self.client.set_terminated(run.id, "FAILED")
            raise
        self.client.set_terminated(run.id, "FAILED" if "error" in tags else "FINISHED")

    def register(self, run: Run, saved: Path, name: str) -> int:
        """Log a saved recommender as a pyfunc, and return its version in the registry."""
        import mlflow.pyfunc

        with tempfile.TemporaryDirectory(dir=self.home.work) as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*input example")  # one would have to name a customer
            mlflow.pyfunc.save_model(
                f"{scratch}/model",
                loader_module="shortlist.serving",
                data_path=str(saved),
                # The code travels with the model, which therefore loads wherever these libraries are.
                code_paths=[str(Path(__file__).parent)],
                pip_requirements=[f"{package}=={version(package)}" for package in _SERVING_NEEDS],
                signature=_signature(),
            )
            self.client.log_artifacts(run.id, f"{scratch}/model", "model")
        if not self.client.search_registered_models(f"name = '{name}'"):
            self.client.create_registered_model(name)
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        return int(self.client.create_model_version(name, source, run.id).version)

    def saved(self, run_id: str) -> Path:
        """The folder of the recommender that a run registered."""
        return self.home.mlflow / "artifacts" / run_id / "artifacts" / "model" / "data" / "recommender"

    def promote(self, model_version: int, name: str = CHAMPION) -> None:
        self.client.set_registered_model_alias(name, ALIAS, str(model_version))

    def delete_models(self) -> None:
        """Delete every stored model and other artifact. Runs keep their figures."""
        for model in self.client.search_registered_models(f"name LIKE '{CHAMPION}%'"):
            for alias in model.aliases:
                self.client.delete_registered_model_alias(model.name, alias)
            for stored in self.client.search_model_versions(f"name = '{model.name}'"):
                self.client.delete_model_version(model.name, stored.version)
        if (artifacts := self.home.mlflow / "artifacts").exists():
            rmtree(artifacts)

    def prune(self, retention_days: int) -> int:
        """Delete the models that were replaced before the retention period began. Their runs stay."""
        cutoff, pruned = (time.time() - retention_days * 86_400) * 1000, 0
        for model in self.client.search_registered_models(f"name LIKE '{CHAMPION}%'"):
            versions = sorted(self.client.search_model_versions(f"name = '{model.name}'"), key=lambda v: int(v.version))
            in_use = {str(number) for number in model.aliases.values()}
            for old, successor in pairwise(versions):
                if successor.creation_timestamp < cutoff and str(old.version) not in in_use:
                    self.client.delete_model_version(model.name, old.version)
                    rmtree(self.home.mlflow / "artifacts" / str(old.run_id) / "artifacts", ignore_errors=True)
                    pruned += 1
        return pruned


def _repoint(database: Path, old: str, new: str) -> None:
    """MLflow stores whole paths and cannot change them, so a copied home would write into its original."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, column in _STORED_PATHS:
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _signature() -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    optional: dict[str, Any] = {"item_id": "string", **dict.fromkeys(("rating", "amount", "timestamp"), AnyType())}
    inputs = [ColSpec("string", "user_id"), *(ColSpec(kind, name, required=False) for name, kind in optional.items())]
    return ModelSignature(Schema([*inputs]), params=ParamSchema([ParamSpec("n", "long", 20)]))
