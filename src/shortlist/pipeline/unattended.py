"""What unattended runs need to know: the flags of the published lists, and the state of the inbox."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shortlist.evaluation import SplitSpec
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.ingest.inbox import inbox_files
from shortlist.pipeline.ingest.ledger import TURNED_AWAY, Ledger, Load
from shortlist.pipeline.ingest.requests import reading_settings
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.workspace import Workspace


def adopt_published_flags(work: Workspace) -> Champion | None:
    """Take on the flags of the run that made the published lists, and return its champion."""
    if champion := Champion.published(work):
        work.adopt(champion.options)
        needs_spark = any(ModelSpec.parse(text).model_class.needs_spark for text in work.settings.models)
        if needs_spark and not work.settings.spark:  # otherwise the engine stays this run's
            work.overrides["spark"] = champion.options.get("spark")
            work.adopt({})
    return champion


def with_absolute_paths(flags: Mapping[str, Any]) -> Mapping[str, Any]:
    """The flags, such that they mean the same to a later run that starts in another folder."""
    if not isinstance(text := flags.get("split"), str) or not (file := (split := SplitSpec.parse(text)).file):
        return flags
    path = str(Path(file).absolute())
    return flags if "," in path or "://" in file else {**flags, "split": str(split.model_copy(update={"path": path}))}


def unresolved_files(work: Workspace, ledger: Ledger) -> list[Load]:
    """The loads that this run refused or held, and the earlier such loads whose files are still in the inbox."""
    if not (loads := [load for load in ledger.loads if load.status in TURNED_AWAY]):
        return []
    content_by_stamp = {load.details.stamp: load.sha256 for load in ledger.loads}
    in_inbox = set()
    for table in {load.table for load in loads}:
        for file in inbox_files(work.home, table):
            with suppress(FileNotFoundError):  # it was taken away just now
                if latest := ledger.with_content(file.content(content_by_stamp), table):
                    in_inbox.add(latest.batch)
    return [load for load in loads if load.run == work.run_id or load.batch in in_inbox]


def is_inbox_published(work: Workspace, stamps: set[str]) -> bool:
    """Whether the ledger has decided on the files with these stamps, and the lists rest on all that is loaded."""
    loads = Ledger.open(work.lake).loads
    decided = {
        load.details.stamp
        for load in loads
        if load.status not in ("landed", "retried", *TURNED_AWAY)
        or (load.status in TURNED_AWAY and load.details.settings == reading_settings(work.settings, load.table))
    }
    if not (stamps <= decided and (champion := adopt_published_flags(work))):
        return False
    recipe = current_recipe(work)
    return recipe == (champion.refreshed or champion.recipe) or recipe in champion.rejected
