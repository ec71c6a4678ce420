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
from shortlist.pipeline.workspace import Workspace, shared_flags


def adopt_published_flags(work: Workspace) -> list[tuple[Workspace, Champion]]:
    """Give each published list the flags of the run that made it, and return those lists with their champions."""
    published = [(one, champion) for one in work.all_lists() if (champion := Champion.published(one))]
    for one, champion in published:
        one.adopt(champion.options)
        needs_spark = any(ModelSpec.parse(text).model_class.needs_spark for text in one.settings.models)
        if needs_spark and not work.settings.spark:  # otherwise the engine stays this run's
            work.overrides["spark"] = champion.options.get("spark")
            work.adopt({})
    return published


def adopt_shared_flags(work: Workspace) -> None:
    """Take on the flags that hold for every list. They are those of the run that made the top-level one."""
    if champion := Champion.published(work.main):
        work.main.adopt(shared_flags(champion.options))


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
    if not (stamps <= decided and (published := adopt_published_flags(work))):
        return False
    return all(
        current_recipe(one) in (champion.refreshed or champion.recipe, *champion.rejected)
        for one, champion in published
    )
