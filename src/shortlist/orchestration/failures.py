"""Why a Dagster run failed, from its events."""

from collections.abc import Iterator

import dagster as dg

from shortlist.assets.lists import HELD_BACK_TAG, ListsHeldBack
from shortlist.errors import InputError, ShortlistError
from shortlist.pipeline.publish.publishing import ChecksFailed

_FAILURES = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RESOURCE_INIT_FAILURE}


def describe_failure(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """A sentence for the webhook: where the run failed, and why."""
    errors, explained = list(_errors(instance, run)), _names(ShortlistError)
    where = ", ".join(step.removesuffix(".run") for step, _, _ in errors if step) or "its start or end"
    # Only Shortlist's own messages are known to quote no customer.
    reasons = dict.fromkeys(message if kind in explained else kind for _, kind, message in errors)
    outcome = "held back some lists" if where == "report" and HELD_BACK_TAG in run.tags else f"failed at {where}"
    return " ".join([f"The {run.job_name} run {outcome}.", *reasons])


def would_fail_again(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether the run failed on its input or its checks, which a retry does not change."""
    lasting = _names(InputError) | _names(ChecksFailed) | _names(ListsHeldBack)
    return any(kind in lasting for _, kind, _ in _errors(instance, run))


def _errors(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[tuple[str | None, str, str]]:
    """The step, the class and the message of each error, from inside those that Dagster wraps it in."""
    for entry in instance.all_logs(run.run_id, _FAILURES):
        event = entry.get_dagster_event()
        error = (event.step_failure_data if event.is_step_failure else event.engine_event_data).error
        while error and error.cause and str(error.cls_name).startswith(("Dagster", "RetryRequested")):
            error = error.cause
        if error:
            yield event.step_key, str(error.cls_name), error.message.strip()


def _names(kind: type[Exception]) -> set[str]:
    """The names of a class and its subclasses, since Dagster records an error's class by name."""
    return {kind.__name__}.union(*map(_names, kind.__subclasses__()))
