"""What runs unattended: the sensors and the schedules."""

import dagster as dg

from shortlist.config.settings import AutomationSettings
from shortlist.errors import InputError, ShortlistError
from shortlist.orchestration import jobs
from shortlist.orchestration.failures import describe_failure
from shortlist.orchestration.inbox import inbox_sensor, unattended_config
from shortlist.pipeline.ingest.inbox import inbox_files
from shortlist.pipeline.notifications import Outbox, notify
from shortlist.storage.home import Home
from shortlist.storage.ownership import lake_of

_ON = dg.DefaultSensorStatus.RUNNING


def sensors(home: Home) -> list[dg.SensorDefinition]:
    @dg.run_failure_sensor(default_status=_ON, minimum_interval_seconds=15)
    def failures(context: dg.RunFailureSensorContext) -> None:
        """Tells automation.webhook of each failed run."""
        context.log.error(text := describe_failure(context.instance, context.dagster_run))
        notify(home, context.dagster_run.run_id, text)

    @dg.run_status_sensor(run_status=dg.DagsterRunStatus.SUCCESS, default_status=_ON, minimum_interval_seconds=15)
    def refusals(context: dg.RunStatusSensorContext) -> None:
        """Tells automation.webhook of files that a run refused or held, since such a run still succeeds."""
        notify(home, context.dagster_run.run_id)

    @dg.sensor(default_status=_ON, minimum_interval_seconds=300)
    def undelivered() -> None:
        """Posts again the messages that automation.webhook did not take, and fails while any is left."""
        if outbox := Outbox.of(home):
            outbox.deliver()
            if waiting := outbox.waiting():
                raise ShortlistError(f"automation.webhook has not taken {len(waiting)} of its messages.")

    return [inbox_sensor(home), failures, refusals, undelivered]


def _has_data(home: Home) -> bool:
    try:
        return bool(inbox_files(home)) or lake_of(home).exists("ledger")
    except ShortlistError, OSError:  # the run meets the same fault, and reports it
        return True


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
                    run_config=unattended_config(home, keep_flags=job is jobs.publish),
                    should_execute=lambda _: _has_data(home),
                    default_status=dg.DefaultScheduleStatus.RUNNING,
                )
            )
        except dg.DagsterInvalidDefinitionError:
            raise InputError(f'automation.{setting} should be a cron expression, such as "0 2 * * *".') from None
    return definitions
