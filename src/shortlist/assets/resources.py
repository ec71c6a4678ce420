"""The one resource of a run: its home, under a lock, with one lazily started engine."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster_pyspark import LazyPySparkResource
from deltalake.exceptions import CommitFailedError
from pydantic import Field, PrivateAttr
from pyspark.sql import SparkSession
from sqlalchemy.exc import OperationalError

from shortlist.assets.abandoned_runs import close_previous_run
from shortlist.assets.overrides import Overrides, given_settings, require_obeyed
from shortlist.assets.reconcile import reconcile
from shortlist.config.list_names import DEFAULT_LIST
from shortlist.config.redaction import redacted_errors
from shortlist.errors import InputError, is_passing
from shortlist.pipeline.privacy.erasure import finish_erasure
from shortlist.pipeline.train.candidates import check_settings
from shortlist.pipeline.unattended import adopt_published_flags, with_absolute_paths
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home, merged
from shortlist.storage.ownership import lake_of

_STORE_FAULTS = (CommitFailedError, sqlite3.OperationalError)


class ShortlistResource(dg.ConfigurableResource["ShortlistResource"]):
    """A Shortlist home and its Spark engine."""

    home: str | None = Field(None, description="The home's folder. By default, the one that these definitions show.")
    overrides: Overrides | None = Field(  # type: ignore[valid-type]
        None, description="Settings for this run alone, in the shape of shortlist.toml."
    )
    lists: list[str] = Field(
        [], description="The lists to work on. By default all, but a rollback takes only the top-level one, `default`."
    )
    skip_unchanged: bool = Field(False, description="Stop after ingesting if the lists are already up to date.")
    keep_flags: bool = Field(False, description="Use the flags of the run that made the published lists.")
    accept: bool = Field(False, description="Publish even if the model fails the comparisons of quality.")
    retry_seconds: float = Field(5, description="The wait before a step that met a transient fault is tried again.")
    default_home: dg.ResourceDependency[Home]
    flags: dg.ResourceDependency[dict[str, Any]]
    """A command's settings. They can hold credentials, so they are not config, which Dagster stores and shows."""
    _work: Workspace = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[ShortlistResource]:
        home, instance, run = Home.at(self.home) if self.home else self.default_home, context.instance, context.run
        assert instance and run
        overrides = merged(self.flags, self._checked_overrides(home, instance, run))
        lists = self.lists or ([DEFAULT_LIST] if run.job_name == "rollback" else [])
        with Workspace(home, overrides, run.run_id, connect_spark, lists=lists) as self._work:
            close_previous_run(instance, home, run.run_id)
            finish_erasure(self._work)
            if self.keep_flags:
                adopt_published_flags(self._work)
            yield self
            reconcile(instance, home, self._work.lake, f"the {run.job_name} run {run.run_id[:8]}")

    def _checked_overrides(self, home: Home, instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str, Any]:
        """The launchpad's settings. A mistake in them stops the run before anything is written."""
        if not (overrides := dict(with_absolute_paths(given_settings(self.overrides)))):
            return {}
        planned = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
        try:
            if run.job_name == "rollback":
                raise InputError("A rollback takes no overrides: it restores lists as they were made.")
            require_obeyed(overrides, [key for entry in planned if (key := entry.get_dagster_event().asset_key)])
            check_settings(home.settings(merged(self.flags, overrides)), home.root)
        except InputError as mistake:
            instance.add_run_tags(run.run_id, {"mistake": str(mistake)})
            raise
        return overrides

    @contextmanager
    def step(self) -> Iterator[Workspace]:
        """The workspace, for one step. Every step can be run again, so one that meets a transient fault is."""
        with redacted_errors():
            try:
                lake_of(self._work.home)  # a copy of the home may have taken the lake since the last step
                yield self._work
            except Exception as fault:
                is_busy = isinstance(fault, _STORE_FAULTS) or isinstance(fault.__cause__, OperationalError)
                if not (is_busy or is_passing(fault)):
                    raise
                raise dg.RetryRequested(max_retries=2, seconds_to_wait=self.retry_seconds) from fault


def connect_spark(config: dict[str, Any]) -> SparkSession:
    """A session with these properties, from dagster-pyspark."""
    return LazyPySparkResource(spark_config=config).spark_session
