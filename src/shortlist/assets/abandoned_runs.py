"""Marks runs as failed when their process is gone. They would otherwise show as in progress for ever."""

import time

import dagster as dg

from shortlist.pipeline.notifications import notify
from shortlist.storage.home import Home

_SILENT_SECONDS = 30


def close_previous_run(instance: dg.DagsterInstance, home: Home, run_id: str) -> None:
    """Fail the last run that had the home's lock, if it never ended. The caller has that lock now."""
    marker = home.work / "running"
    previous = instance.get_run_by_id(marker.read_text()) if marker.exists() else None
    if previous and previous.run_id != run_id and previous.status == dg.DagsterRunStatus.STARTED:
        in_a_step = any(step.end_time is None for step in instance.get_run_step_stats(previous.run_id))
        if in_a_step or _is_silent(instance, previous):  # a live run logs its end just after it frees the lock
            fail_abandoned(instance, home, previous)
    marker.write_text(run_id)


def fail_abandoned(instance: dg.DagsterInstance, home: Home, run: dg.DagsterRun) -> None:
    """Mark a run whose process is gone as failed, and tell the webhook."""
    reason = "Its process ended before it did."
    notify(home, run.run_id, f"The {run.job_name} run failed. {reason}")
    instance.report_run_failed(run, reason)


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    last = instance.get_records_for_run(run.run_id, ascending=False, limit=1).records
    return not last or time.time() - last[0].timestamp > _SILENT_SECONDS
