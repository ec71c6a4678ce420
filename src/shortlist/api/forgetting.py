"""Erasure on request."""

from dataclasses import dataclass

from shortlist.api.runs import execute_job
from shortlist.errors import InputError, ShortlistError
from shortlist.pipeline.privacy.erasure import erase, files_naming, finish_erasure, is_stored, without_rows
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.workspace import Workspace, log, shared_flags
from shortlist.storage.home import Home, PathLike


@dataclass(frozen=True)
class Erasure:
    """What `forget` found and removed."""

    rows: int
    """How many of their rows the trusted tables and the quarantine had."""
    files: list[str]
    """The source files that still name them. After `undo`, those to load again for their earlier rows."""
    unknown: list[str]
    """The ids that no loaded row had, or with `undo`, that were not forgotten. They may be mistyped."""


def forget(*users: str | int, home: PathLike | None = None, undo: bool = False) -> Erasure:
    """Remove customers from every table, table history and stored model, and keep them out of later loads.

    Published lists are then made again without them, under the settings that made them. `undo` lets
    the ids into later loads again, and brings back no row.
    """
    place, ids = Home.at(home).require(), [str(user) for user in users]
    if not ids or not all(user.strip() for user in ids):
        raise InputError("Name the customers to forget, by their ids.")
    with Workspace(place) as work:
        published = {one.list_name: found for one in work.all_lists() if (found := Champion.published(one))}
        forgotten = Forgotten(place)
        if undo:
            return _undo(work, ids)
        forgotten.add(ids)
        unknown = without_rows(work, ids)
        if not (forgotten.unfinished or is_stored(work, ids)):  # a mistyped id must not cost the models
            forgotten.save(unfinished=False)
            work.lake.purge()  # files that were vacuumed can live on as old versions
            return Erasure(0, files_naming(work, ids, ()), unknown)
        log.info("Rebuilding the tables without them")
        lost = erase(work, forgotten)
        erasure = Erasure(lost.total(), files_naming(work, ids, lost), unknown)
        _update_dagster(work)
    if len(lists := [name for name, champion in published.items() if not champion.rejected]) < len(published):
        log.warning("Lists that were rolled back get no new model now. `shortlist run` trains one.")
    if lists:
        try:
            execute_job(place, "retrain", shared_flags(published[lists[0]].options), lists=lists, keep_flags=True)
        except ShortlistError as error:
            log.warning("They are erased, and the other customers' lists stand. No new model is published: %s", error)
    return erasure


def _update_dagster(work: Workspace) -> None:
    """An erasure is not a Dagster job, since a run's config would keep the ids."""
    from shortlist.assets.reconcile import reconcile
    from shortlist.orchestration.instance import open_instance

    with open_instance(work.home) as instance:
        reconcile(instance, work.home, work.lake, "an erasure")


def _undo(work: Workspace, ids: list[str]) -> Erasure:
    finish_erasure(work)
    forgotten = Forgotten(work.home)
    known = [user for user in ids if user in forgotten]
    forgotten.remove(known)
    forgotten.save(unfinished=False)
    return Erasure(0, files_naming(work, known, ()) if known else [], [user for user in ids if user not in known])
