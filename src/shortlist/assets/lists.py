"""Which lists a run works on, and how one that fails is kept from stopping the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shortlist.config.lists import about_list, naming_list
from shortlist.errors import InputError, JobFailed, ShortlistError, Unreachable
from shortlist.pipeline.prepare.identities import require_interactions
from shortlist.pipeline.publish.checks import ListCheck
from shortlist.pipeline.publish.publishing import is_up_to_date
from shortlist.pipeline.publish.refresh import lists_to_refresh
from shortlist.pipeline.publish.rollback import needs_new_lists, rollback_target
from shortlist.pipeline.publish.rules import rules_digest
from shortlist.pipeline.publish.scope import carried_columns
from shortlist.pipeline.train.nightly import refit_check
from shortlist.pipeline.train.training import bench
from shortlist.pipeline.unattended import adopt_shared_flags
from shortlist.pipeline.workspace import Workspace, log, logging_for

if TYPE_CHECKING:
    from shortlist.assets.steps import Step

REFRESH, ROLLBACK = "refresh", "rollback"
"""The jobs in which the publishing steps do something other than publish a new model."""
HELD_BACK_TAG = "held_back"


class ListsHeldBack(ShortlistError):
    """Some lists could not be published. The run has done its work for the others."""


def has_new_input(step: Step) -> bool:
    """Whether the run has anything to do after ingesting."""
    return bool(_decided(step))


def due_lists(step: Step) -> list[Workspace]:
    """The lists that this run has to make, less those that it has held back."""
    return _not_held_back(step, _decided(step))


def _decided(step: Step) -> list[Workspace]:
    """The run's first step that asks decides for all."""
    return step.work.keep("due lists", None, lambda: _due_lists(step))


def _due_lists(step: Step) -> list[Workspace]:
    work = step.work.main
    if step.job in (REFRESH, ROLLBACK):
        adopt_shared_flags(work)
    if step.job == ROLLBACK:
        return [one for one in work.lists() if _rollback_makes_lists(one)]
    if step.job == REFRESH:
        due = lists_to_refresh(work)
    else:
        due = [one for one in work.lists() if not (step.options.skip_unchanged and is_up_to_date(one))]
    if due:
        require_interactions(work)
    else:
        log.info("Nothing is new, so the published lists stand")
        step.tag("skipped", "nothing new")
    return due


def _rollback_makes_lists(work: Workspace) -> bool:
    with naming_list(work.list_name):
        return needs_new_lists(work, rollback_target(work))


def changed_lists(step: Step) -> list[Workspace]:
    """The lists that this run publishes, or puts back."""
    due = due_lists(step)
    return _not_held_back(step, step.work.lists()) if step.job == ROLLBACK else due


def refit_only(step: Step, work: Workspace) -> ListCheck | None:
    """The check of a list's published model, if the run refits that model and compares no others."""
    return refit_check(work) if step.job == "publish" and step.options.skip_unchanged else None


def lists_to_compare(step: Step) -> list[Workspace]:
    """The lists for which this run compares models. Each one's settings are first checked against the data."""

    def decide() -> Iterator[Workspace]:
        for one in due_lists(step):
            with holding_back(step, one, unless_new=True):
                carried_columns(one)
                bench(one)
                if not refit_only(step, one):
                    yield one

    return _not_held_back(step, step.work.keep("lists to compare", None, lambda: list(decide())))


@contextmanager
def holding_back(step: Step, work: Workspace, *, unless_new: bool = False) -> Iterator[None]:
    """Work on one list. If that fails, and the run has others, it goes on without this one and fails at its end.

    Dagster would abandon the report after a failed step, so that is where the failure is raised. With `unless_new`,
    bad input stops the run at once if the list has not yet been published under these settings.
    """
    try:
        with logging_for(work):
            yield
    except Unreachable, JobFailed:
        raise
    except ShortlistError as error:
        is_mistake = unless_new and isinstance(error, InputError) and _has_new_settings(work)
        if is_mistake or len(step.work.lists()) == 1 or not step.context.job_def.has_node_named("report"):
            with naming_list(work.list_name):
                raise
        log.warning("The list '%s' is held back, and the others go on", work.list_name)
        _failures(step)[work.list_name] = error
        step.tag(HELD_BACK_TAG, ", ".join(_failures(step)))


def raise_held_back(step: Step) -> None:
    if failures := _failures(step):
        message = "\n".join(about_list(name, str(error)) for name, error in failures.items())
        raise (InputError if all(isinstance(e, InputError) for e in failures.values()) else ListsHeldBack)(message)


def _has_new_settings(work: Workspace) -> bool:
    return not (live := work.live_publication()) or live.rules != rules_digest(work.settings, work.base)


def _failures(step: Step) -> dict[str, ShortlistError]:
    return step.work.keep("held back", None, dict)


def _not_held_back(step: Step, lists: list[Workspace]) -> list[Workspace]:
    return [one for one in lists if one.list_name not in _failures(step)]
