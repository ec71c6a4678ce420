"""The home's Dagster store, and running a job on it in this process."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from shortlist.config.credentials import recordable
from shortlist.pipeline.workspace import log
from shortlist.storage.home import Home, write_atomically
from shortlist.storage.postgres import reachable_url

_URL_VARIABLE = "SHORTLIST_DAGSTER_CONNECTION"
_GENERATED = "# Made afresh from ../dagster.yaml, which is the one to edit.\n"
_INSTANCE = """\
telemetry:
  enabled: false
nux:
  enabled: false

# Shortlist's progress lines appear in each run's log.
python_logs:
  managed_python_loggers: [shortlist]
  python_log_level: INFO

# What a step prints is not kept: a library's output could quote a customer.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

retention:
  sensor:
    purge_after_days: 7
"""


def open_instance(home: Home) -> dg.DagsterInstance:
    """Open the store, making it first if need be. Two processes cannot both make its tables."""
    with home.create().lock("create"):
        return dg.DagsterInstance.from_config(str(_configure(home)))


def _configure(home: Home) -> Path:
    """The folder of the `dagster.yaml` to use: the home's own, or a copy that puts its storage in PostgreSQL."""
    if not (config := home.dagster / "dagster.yaml").exists():
        write_atomically(config, _INSTANCE)
    if not (store := home.services().dagster_store):
        return home.dagster
    # Dagster shows this file and passes it on command lines, so the URL goes by the environment.
    os.environ[_URL_VARIABLE] = reachable_url(store, "dagster_store")
    storage = {"storage": {"postgres": {"postgres_url": {"env": _URL_VARIABLE}}}}
    (folder := home.dagster / "postgres").mkdir(exist_ok=True)
    write_atomically(
        folder / config.name, _GENERATED + yaml.safe_dump((yaml.safe_load(config.read_text()) or {}) | storage)
    )
    return folder


@dg.logger
def silent(_: dg.InitLoggerContext) -> logging.Logger:
    logger = logging.Logger("silent")
    logger.addHandler(logging.NullHandler())
    return logger


def execute(
    home: Home,
    definitions: dg.Definitions,
    job: str,
    ops: Mapping[str, Mapping[str, Any]],
    run_id: str | None = None,
    flags: Mapping[str, Any] | None = None,
) -> str:
    """Run a job to its end, where the UI will show it. Returns the run's id; a step's error is raised as it is."""
    quiet = dg.Definitions.merge(definitions, dg.Definitions(loggers={"console": silent}))
    run_config = {"ops": {name: {"config": dict(config)} for name, config in ops.items()}, "loggers": {"console": {}}}
    tags = {"launched_by": "shortlist"} | ({"flags": json.dumps(recordable(flags), default=str)} if flags else {})
    with open_instance(home) as instance:
        try:
            return quiet.resolve_job_def(job).execute_in_process(run_config, instance, tags=tags, run_id=run_id).run_id
        except dg.DagsterResourceFunctionError as error:  # the home or its lake could not be opened
            failure = error.user_exception
        except dg.DagsterExecutionInterruptedError:
            log.warning("Interrupted. Files are loaded whole or not at all, and `shortlist run` goes on from here.")
            raise KeyboardInterrupt from None
    raise failure
