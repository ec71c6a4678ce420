"""The one resource of a run: its home, held under a lock, with one lazily started engine."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_pyspark import LazyPySparkResource
from deltalake.exceptions import CommitFailedError
from pydantic import Field, PrivateAttr
from pyspark.sql import SparkSession
from sqlalchemy.exc import OperationalError

from shortlist.config.redaction import redacted_errors
from shortlist.pipeline.notifications import notify
from shortlist.pipeline.privacy.erasure import finish_erasure
from shortlist.pipeline.unattended import adopt_published_flags
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home, merged
from shortlist.storage.ownership import lake_of

REPORTS_PORT = 3001
_SILENT_SECONDS = 30
_PASSING_FAULTS = (OSError, CommitFailedError, sqlite3.OperationalError)


class ShortlistResource(LazyPySparkResource):
    """A Shortlist home and its Spark engine. `spark_config` adds to the engine's own properties."""

    home: str = Field(description="The home's folder.")
    overrides: str = Field("{}", description="Settings for this run alone, as JSON in the shape of shortlist.toml.")
    skip_unchanged: bool = Field(False, description="Stop after ingesting if the lists are already up to date.")
    keep_flags: bool = Field(False, description="Use the flags of the run that made the published lists.")
    accept: bool = Field(False, description="Publish even if the model fails the comparisons of quality.")
    retry_seconds: float = Field(5, description="The wait before a step that met a passing fault is tried again.")
    spark_config: dict[str, Any] = Field(default_factory=dict)
    withheld: dg.ResourceDependency[dict[str, Any]]
    """Overrides that can hold credentials. They are not config, which Dagster stores and shows."""
    _work: Workspace = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[ShortlistResource]:
        home = Home.at(self.home)
        run_id = context.run.run_id if context.run else ""
        overrides = merged(json.loads(self.overrides), self.withheld)
        with Workspace(home, overrides, run_id, self._connect) as self._work:
            _close_abandoned_run(context.instance, home, run_id)
            finish_erasure(self._work)
            if self.keep_flags:
                adopt_published_flags(self._work)
            yield self

    @property
    def spark_session(self) -> SparkSession:
        return self._work.tables.spark

    def _connect(self, config: dict[str, Any]) -> SparkSession:
        return LazyPySparkResource(spark_config=config | self.spark_config).spark_session

    @contextmanager
    def step(self) -> Iterator[Workspace]:
        """The workspace, for one asset. Every stage can be run again, so one that meets a passing fault is."""
        with redacted_errors():
            try:
                lake_of(self._work.home)  # a copy of the home may have taken the lake since the last step
                yield self._work
            except Exception as fault:
                if not isinstance(fault, _PASSING_FAULTS) and not isinstance(fault.__cause__, OperationalError):
                    raise
                raise dg.RetryRequested(max_retries=2, seconds_to_wait=self.retry_seconds) from fault


def _close_abandoned_run(instance: dg.DagsterInstance | None, home: Home, run_id: str) -> None:
    """A run whose process was killed would show as in progress for ever. Holding the lock proves that it is dead."""
    marker = home.work / "running"
    previous = instance.get_run_by_id(marker.read_text()) if instance and marker.exists() else None
    if instance and previous and previous.run_id != run_id and previous.status == dg.DagsterRunStatus.STARTED:
        in_a_step = any(step.end_time is None for step in instance.get_run_step_stats(previous.run_id))
        if in_a_step or _is_silent(instance, previous):  # a live run logs its end just after it frees the lock
            fail_abandoned(instance, home, previous)
    marker.write_text(run_id)


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    last = instance.get_records_for_run(run.run_id, ascending=False, limit=1).records
    return not last or time.time() - last[0].timestamp > _SILENT_SECONDS


def fail_abandoned(instance: dg.DagsterInstance, home: Home, run: dg.DagsterRun) -> None:
    """Mark a run whose process is gone as failed, and tell the webhook."""
    reason = "Its process ended before it did."
    notify(home, run.run_id, f"The {run.job_name} run failed. {reason}")
    instance.report_run_failed(run, reason)


def report_link(home: Home, page: Path) -> dg.MetadataValue[str]:
    """A link to a page under `reports`, as `shortlist ui` serves it."""
    server = os.environ.get("SHORTLIST_REPORTS_URL", f"http://127.0.0.1:{REPORTS_PORT}")
    return dg.MetadataValue.url(f"{server}/{page.relative_to(home.reports).as_posix()}")


def table_facts(work: Workspace, table: str) -> dict[str, Any]:
    """Metadata that every table's asset shows. It describes the table, and quotes no row."""
    schema = work.lake.dataset(table).schema
    return {
        "dagster/row_count": work.lake.rows(table),
        "dagster/column_schema": dg.TableSchema([dg.TableColumn(field.name, str(field.type)) for field in schema]),
        "delta_version": work.lake.version(table),
        "path": dg.MetadataValue.path(f"{work.lake.root}/{table}"),
    }
