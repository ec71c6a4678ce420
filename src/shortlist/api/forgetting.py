"""Erasure on request."""

from dataclasses import dataclass

from shortlist.api.runs import execute_job
from shortlist.errors import InputError
from shortlist.home import Home, PathLike
from shortlist.pipeline.erasure import erase, files_naming
from shortlist.pipeline.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace, log


@dataclass(frozen=True)
class Erasure:
    rows: int
    """How many of their rows the trusted tables and the quarantine had."""
    files: list[str]
    """The source files that still name them."""


def forget(*users: str | int, home: PathLike | None = None) -> Erasure:
    """Remove customers from every table, table history and stored model, and keep them out of later loads.

    Published lists are then made again without them, under the settings that made them.
    """
    place, ids = Home.at(home).require(), [str(user) for user in users]
    if not ids or not all(user.strip() for user in ids):
        raise InputError("Name the customers to forget, by their ids.")
    with Workspace(place) as work:
        published = work.lake.note("recommendations")
        forgotten = Forgotten(place)
        forgotten.add(ids)
        log.info("Rebuilding the tables without them")
        lost = erase(work, forgotten)
        erasure = Erasure(lost.total(), files_naming(work, ids, lost))
        retrain = bool(published) and work.lake.rows("interactions") > 0
    if retrain:
        execute_job(place, "retrain", published["options"], accept=True)
    return erasure
