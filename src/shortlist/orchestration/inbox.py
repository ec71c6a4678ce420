"""The sensor that starts a run for files in the inbox, and starts it again if it does not finish."""

import time
from collections.abc import Sequence
from typing import Any

import dagster as dg

from shortlist.assets.abandoned_runs import fail_abandoned
from shortlist.errors import ShortlistError
from shortlist.orchestration import jobs
from shortlist.orchestration.failures import would_fail_again
from shortlist.pipeline.ingest.inbox import inbox_files
from shortlist.pipeline.ingest.requests import reading_settings
from shortlist.pipeline.unattended import is_inbox_published
from shortlist.pipeline.workspace import Workspace, digest
from shortlist.storage.home import Home

_ATTEMPT_TAG = "shortlist/inbox"
_WAITS = (0, 60, 600, 3600)
"""The seconds before each further attempt on the same files and settings."""
_START_SECONDS = 300
"""How long a run may take to start before it is taken for lost."""
_STARTING = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING]
_NOTHING_NEW = "Nothing new has settled in the inbox."


def unattended_config(home: Home, *, keep_flags: bool = True) -> dict[str, Any]:
    config = {"home": str(home.root), "skip_unchanged": True, "keep_flags": keep_flags}
    return {"resources": {"shortlist": {"config": config}}}


def inbox_sensor(home: Home) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=[jobs.publish, jobs.refresh], minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Starts a run while the inbox has settled files that the published lists do not account for."""
        settings, instance = home.settings(), context.instance
        files = [file for table in ("interactions", "items", "users") for file in inbox_files(home, table)]
        states = [state for file in files if (state := file.state())]
        # What is there, not when it came: a copy can carry an old modification time.
        stamps = {stamp for stamp, age in states if age >= settings.ingest.settle_seconds}
        # The cursor only saves work: it names an inbox that was found to need no run.
        contents = digest(sorted(stamps), reading_settings(settings))
        if not stamps or contents == context.cursor:
            return dg.SkipReason(_NOTHING_NEW)
        close_unstarted_runs(instance, home, older_than=_START_SECONDS)
        if _is_busy(instance, home):
            return dg.SkipReason("A run is under way. The inbox is looked at again after it.")
        tags = {_ATTEMPT_TAG: digest(contents, settings.model_dump())}
        attempts = instance.get_run_records(dg.RunsFilter(tags=tags))
        is_published, is_done = _progress(home, stamps, attempts)
        if is_done:
            context.update_cursor(contents)
            return dg.SkipReason(_NOTHING_NEW)
        if reason := _reason_to_wait(instance, attempts):
            return dg.SkipReason(reason)
        job = jobs.refresh if is_published and settings.automation.on_arrival == "refresh" else jobs.publish
        return dg.RunRequest(job_name=job.name, run_config=unattended_config(home), tags=tags)

    return inbox


def _progress(home: Home, stamps: set[str], attempts: Sequence[dg.RunRecord]) -> tuple[bool, bool]:
    """Whether any lists are published, and whether they account for these files."""
    try:
        with Workspace(home) as work:
            # A copy of a loaded file gets no entry in the ledger, so a run that ended well also counts.
            ran = any(attempt.dagster_run.is_success for attempt in attempts)
            return any(one.live_publication() for one in work.all_lists()), ran or is_inbox_published(work, stamps)
    except ShortlistError, OSError:  # the run meets the same fault, and reports it
        return False, False


def _reason_to_wait(instance: dg.DagsterInstance, attempts: Sequence[dg.RunRecord]) -> str | None:
    """Why no further attempt starts now, if none does. `attempts` are the earlier ones, latest first."""
    if not attempts:
        return None
    last = attempts[0]
    if len(attempts) > len(_WAITS) or would_fail_again(instance, last.dagster_run):
        return f"Run {last.dagster_run.run_id} failed. The next waits for a change to the inbox or the settings."
    if (left := _WAITS[len(attempts) - 1] - _age(last)) > 0:
        return f"Run {last.dagster_run.run_id} did not finish. The next starts in {left:.0f} s."
    return None


def close_unstarted_runs(instance: dg.DagsterInstance, home: Home, older_than: float) -> None:
    """Fail this home's unattended runs that were launched over `older_than` seconds ago, and never began."""
    unattended = [unattended_config(home, keep_flags=keep) for keep in (True, False)]
    for record in _runs(instance, _STARTING):
        if record.dagster_run.run_config in unattended and _age(record) >= older_than:
            fail_abandoned(instance, home, record.dagster_run)


def _is_busy(instance: dg.DagsterInstance, home: Home) -> bool:
    if any(_age(record) < _START_SECONDS for record in _runs(instance, [dg.DagsterRunStatus.QUEUED, *_STARTING])):
        return True
    try:
        with home.lock().acquire(blocking=False):
            return False
    except TimeoutError:
        return True


def _runs(instance: dg.DagsterInstance, statuses: list[dg.DagsterRunStatus]) -> list[dg.RunRecord]:
    # By name, since a shared Dagster queues other projects' runs too.
    names = {job.name for job in jobs.ALL}
    return [
        run for run in instance.get_run_records(dg.RunsFilter(statuses=statuses)) if run.dagster_run.job_name in names
    ]


def _age(record: dg.RunRecord) -> float:
    """The seconds since the run's status last changed."""
    return time.time() - record.update_timestamp.timestamp()
