"""Puts earlier lists back."""

from deltalake.exceptions import DeltaError

from shortlist.errors import InputError
from shortlist.models.blocks.recommender import RecommenderBlocks
from shortlist.models.events import Events
from shortlist.pipeline import preparation
from shortlist.pipeline.champion import Champion
from shortlist.pipeline.erasure import finish_erasure
from shortlist.pipeline.publishing import republish, require_published
from shortlist.pipeline.rules import rules_digest
from shortlist.pipeline.training import rules_for
from shortlist.pipeline.workspace import Workspace, log
from shortlist.schema import BESIDE_THE_LISTS
from shortlist.tracking import saved_model


def roll_back(work: Workspace) -> Champion:
    """Restore the lists that were published before these, and their model's alias."""
    finish_erasure(work)
    lake, current = work.lake, require_published(work)
    work.adopt(current.options)
    earlier = ((at, Champion(**note)) for at, note in lake.notes("recommendations"))
    version, previous = next(((at, c) for at, c in earlier if c.publication < current.publication), (0, None))
    if previous is None and current.publication == 1:
        raise InputError("There are no earlier lists to go back to: these are the first.")
    if previous is None or not saved_model(work.home, previous.mlflow_run).exists():
        raise InputError("There are no earlier lists to go back to. Erasure and the retention period remove them.")
    previous = previous.model_copy(update={"rejected": preparation.recipe(work), "run": ""})
    stock_changed = work.settings.rules.available and previous.items != lake.version("items")
    if stock_changed or previous.rules != rules_digest(work.settings.rules, work.base):
        log.info("The rules have changed since, so the earlier model makes its lists again under today's")
        work.overrides = {key: value for key, value in work.overrides.items() if key == "rules"}
        work.adopt({key: value for key, value in previous.options.items() if key != "rules"})
        return republish(work, previous, _under_todays_rules(work, previous.recommender(work)), accept=True)
    try:
        lake.restore("recommendations", version, previous.model_dump())
    except DeltaError:
        raise InputError("The earlier lists are past automation.retention_days, and have been deleted.") from None
    work.tracker.promote(previous.model_version)
    for table in BESIDE_THE_LISTS:
        for at, note in lake.notes(table):
            if note["publication"] == previous.publication:
                lake.restore(table, at, note)
                break
    return previous


def _under_todays_rules(work: Workspace, recommender: RecommenderBlocks) -> RecommenderBlocks:
    preparation.write_catalogue(work)
    no_events = work.lake.dataset("interactions").schema.empty_table()
    items = Events.from_arrow(
        no_events, item_ids=recommender.data.nobody.item_ids, catalogue=work.lake.get("catalogue")
    )
    return recommender.with_rules(rules_for(work, items))
