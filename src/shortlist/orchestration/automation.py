"""What runs unattended: the inbox sensor, the schedules, and word of failures."""

import json
from typing import Any
from urllib.request import Request, urlopen

import dagster as dg

from shortlist.config.settings import AutomationSettings
from shortlist.errors import InputError
from shortlist.home import Home
from shortlist.orchestration import jobs
from shortlist.ownership import lake_of
from shortlist.pipeline.arrivals import inbox_files
from shortlist.pipeline.ledger import TURNED_AWAY, Ledger
from shortlist.pipeline.requests import reading_settings
from shortlist.pipeline.workspace import digest

_ON = dg.DefaultSensorStatus.RUNNING
_OWN_ERRORS = ("InputError", "WrongColumns", "ShortlistError", "HeldBack", "Unreachable")
_WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING]


def _unattended(home: Home) -> dict[str, Any]:
    return {"resources": {"shortlist": {"config": {"home": str(home.root), "skip_unchanged": True}}}}


def sensors(home: Home) -> list[dg.SensorDefinition]:
    @dg.sensor(jobs=[jobs.publish, jobs.refresh], minimum_interval_seconds=15, default_status=_ON)
    def inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Starts a run when the inbox has changed and its files have stopped changing."""
        settings = home.settings()
        files = [arrival for table in ("interactions", "items", "users") for arrival in inbox_files(home, table)]
        states = [state for arrival in files if (state := arrival.state())]
        # What is there, not when it came: a copy can carry an old modification time.
        ready = sorted(stamp for stamp, age in states if age >= settings.ingest.settle_seconds)
        seen = digest(ready, reading_settings(settings))
        if not ready or seen == context.cursor:
            return dg.SkipReason("Nothing new has settled in the inbox.")
        if _is_busy(context.instance, home):
            return dg.SkipReason("A run is under way. The inbox is looked at again after it.")
        context.update_cursor(seen)
        cheap = settings.automation.on_arrival == "refresh" and lake_of(home).exists("recommendations")
        return dg.RunRequest(job_name=(jobs.refresh if cheap else jobs.publish).name, run_config=_unattended(home))

    @dg.run_failure_sensor(default_status=_ON, minimum_interval_seconds=15)
    def failures(context: dg.RunFailureSensorContext) -> None:
        """Tells automation.webhook of each failed run."""
        steps = context.get_step_failure_events()
        errors = [step.step_failure_data.error for step in steps if step.step_failure_data.error]
        causes = [error.cause or error for error in errors]
        # Only Shortlist's own messages are known to quote no customer.
        reasons = [c.message.strip() if c.cls_name in _OWN_ERRORS else c.cls_name for c in causes]
        where = ", ".join(str(step.step_key) for step in steps) or "its start or end"
        _tell(home, context, f"The {context.dagster_run.job_name} run failed at {where}. {' '.join(map(str, reasons))}")

    @dg.run_status_sensor(run_status=dg.DagsterRunStatus.SUCCESS, default_status=_ON, minimum_interval_seconds=15)
    def refusals(context: dg.RunStatusSensorContext) -> None:
        """Tells automation.webhook of files that a run refused or held, since such a run still succeeds."""
        loads = [load for load in Ledger.open(lake_of(home)).loads if load.run == context.dagster_run.run_id]
        if reasons := [load.reason for load in loads if load.status in TURNED_AWAY]:
            _tell(home, context, f"{len(reasons)} of the new files did not load. {' '.join(reasons[:5])}")

    return [inbox, failures, refusals]


def _is_busy(instance: dg.DagsterInstance, home: Home) -> bool:
    # By name, since a shared Dagster queues other projects' runs too.
    if any(instance.get_runs_count(dg.RunsFilter(job_name=job.name, statuses=_WAITING)) for job in jobs.ALL):
        return True
    try:
        with home.lock().acquire(blocking=False):
            return False
    except TimeoutError:
        return True


def _tell(home: Home, context: dg.RunStatusSensorContext, text: str) -> None:
    context.log.error(text)
    if webhook := home.settings().automation.webhook:
        body = {"text": f"Shortlist: {text.strip()}", "home": home.root.name, "run_id": context.dagster_run.run_id}
        try:
            urlopen(
                Request(webhook, json.dumps(body).encode(), {"Content-Type": "application/json"}), timeout=20
            ).close()
        except OSError as error:  # the URL is a credential, and must not reach the log
            raise RuntimeError(f"automation.webhook did not take the message: {error}") from None


def schedules(home: Home, settings: AutomationSettings) -> list[dg.ScheduleDefinition]:
    timed = {"nightly": (jobs.publish, "schedule"), "upkeep": (jobs.maintenance, "maintenance")}
    definitions = []
    for name, (job, setting) in timed.items():
        try:
            definitions.append(
                dg.ScheduleDefinition(
                    name=name,
                    job=job,  # type: ignore[arg-type]
                    cron_schedule=getattr(settings, setting),
                    execution_timezone=settings.timezone,
                    run_config=_unattended(home),
                    should_execute=lambda _: lake_of(home).exists("ledger"),
                    default_status=dg.DefaultScheduleStatus.RUNNING,
                )
            )
        except dg.DagsterInvalidDefinitionError:
            raise InputError(f'automation.{setting} should be a cron expression, such as "0 2 * * *".') from None
    return definitions
