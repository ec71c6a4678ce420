"""Puts earlier lists back."""

from shortlist.errors import InputError
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.publish.publishing import publication, publish_lists
from shortlist.pipeline.publish.rotation import record_shown
from shortlist.pipeline.publish.rules import dates_digest, follows_stock, rules_digest, today
from shortlist.pipeline.train.champion import Champion, last_item_batch
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.publications import Publication, Publications
from shortlist.tracking import saved_model


def rollback_target(work: Workspace) -> Champion:
    """The model that a rollback goes back to. Leaves the workspace under the flags that its lists will have."""
    if finished := _just_finished(work):
        return finished
    live, earlier = _live_and_earlier(work)
    current, previous = Champion(**live.details), Champion(**earlier.details)
    # The rules are today's. The next run may have the flags of either publication.
    rules = {key: value for key, value in current.options.items() if key == "rules"}
    flags = {key: value for key, value in previous.options.items() if key != "rules"} | rules
    rejected = [_recipe_under(work, options) for options in (current.options, flags)]
    changes = {"rejected": sorted({*current.rejected, *rejected}), "options": flags, "comparison": None}
    return previous.model_copy(update=changes)


def needs_new_lists(work: Workspace, previous: Champion) -> bool:
    """Whether the rules or the stock have changed since a model's lists were made, or a date in the rules passed."""
    settings = work.settings
    if settings.within:  # any load may have moved a customer to another place
        return True
    reads_items = follows_stock(settings) or bool(settings.columns or settings.per)
    stock_changed = reads_items and previous.item_batch != last_item_batch(work.lake)
    date_passed = dates_digest(settings.rules, previous.today) != dates_digest(settings.rules, today(work))
    return stock_changed or date_passed or previous.rules != rules_digest(settings, work.base)


def roll_back(work: Workspace) -> Champion:
    """Publish again the lists that came before the live ones, with their model."""
    if finished := _just_finished(work):
        return finished
    previous = rollback_target(work)
    Champion.discard_waiting(work)
    if needs_new_lists(work, previous):
        log.info("The rules have changed since, so the earlier model makes its lists again under today's")
        record_shown(work)
        recommender = previous.recommender(work).with_rules(previous.todays_rules(work))
        recommender = recommender.with_repeat(work.settings.rules.repeat)
        return publish_lists(work, previous.model_copy(update={"refreshed": ""}), recommender, "rollback", accept=True)
    versions = _live_and_earlier(work)[1].versions
    with publication(work, previous, "rollback", previous.todays_rules(work)):
        for table, version in versions.items():
            work.lake.restore(table, version, {})
    return previous


def _just_finished(work: Workspace) -> Champion | None:
    """The model of an interrupted rollback that opening the home completed. The user is repeating that one."""
    found = work.finished
    return Champion(**found.details) if found and (found.action, found.list) == ("rollback", work.list_name) else None


def _live_and_earlier(work: Workspace) -> tuple[Publication, Publication]:
    publications = Publications.open(work.lake)
    if (live := publications.live(work.list_name)) is None:
        raise InputError("No lists are published yet. `shortlist run` publishes them.")
    if live.previous is None:
        raise InputError("There are no earlier lists to go back to: these are the first.")
    earlier = publications.numbered(live.previous)
    if not (
        earlier
        and saved_model(work.home, earlier.details["mlflow_run"]).exists()
        and all(work.lake.has_version(table, version) for table, version in earlier.versions.items())
    ):
        raise InputError("There are no earlier lists to go back to. Erasure and the retention period remove them.")
    return live, earlier


def _recipe_under(work: Workspace, options: dict[str, object]) -> str:
    """Leaves the workspace under those flags."""
    work.overrides = {}
    work.adopt(options)
    return current_recipe(work)
