"""Points an experiment's artifacts at the new place of a home that was moved, copied or restored.

MLflow stores absolute paths, and its client cannot change them. Making the runs and model versions again would change
their ids and dates, which the lake refers to. So this one edit goes through MLflow's own ORM classes.
"""

from typing import Any


def relocate_artifacts(database_uri: str, experiment_id: str, old: str, new: str) -> None:
    """Replace the folder `old` with `new` in the experiment, its runs and their model versions, in one transaction."""
    from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
    from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlRun
    from sqlalchemy import NullPool, create_engine, select
    from sqlalchemy.orm import Session

    def moved(uri: Any) -> Any:
        return new + uri.removeprefix(old) if uri and uri.startswith(f"{old}/") else uri

    with Session(create_engine(database_uri, poolclass=NullPool)) as session, session.begin():
        experiment: Any = session.get_one(SqlExperiment, int(experiment_id))
        experiment.artifact_location = new
        for run in experiment.runs:
            run.artifact_uri = moved(run.artifact_uri)
        own_runs: Any = select(SqlRun.run_uuid).where(SqlRun.experiment_id == experiment.experiment_id)
        for version in session.scalars(select(SqlModelVersion).where(SqlModelVersion.run_id.in_(own_runs))):
            version.source, version.storage_location = moved(version.source), moved(version.storage_location)
