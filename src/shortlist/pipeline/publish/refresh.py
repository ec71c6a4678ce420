"""Folds new events, customers and rules into the published model, without retraining."""

from shortlist.errors import InputError
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.rules.business_rules import without_non_products
from shortlist.pipeline.prepare.encoding import encoded_events
from shortlist.pipeline.prepare.events import pseudonymous, read_events, shared_events
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.publish.publishing import publish_lists
from shortlist.pipeline.publish.refresh_plan import plan_refresh
from shortlist.pipeline.publish.rotation import record_shown
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.train.training import rules_for
from shortlist.pipeline.workspace import Workspace, log


def lists_to_refresh(work: Workspace) -> list[Workspace]:
    """Those of the run's lists for which something is new. One that has no model is passed over, unless none has."""
    lists = work.lists()
    published = [one for one in lists if one.live_publication()] or lists
    for one in lists:
        if one not in published:
            log.warning("The list '%s' has no model to refresh. `shortlist run` makes the first.", one.list_name)
    return list(filter(needs_refresh, published))


def needs_refresh(work: Workspace) -> bool:
    """Take on the published model's flags, and say whether the data or the rules have changed since its lists."""
    if (champion := Champion.published(work)) is None:
        raise InputError("There is no published model to refresh. `shortlist run` makes the first.")
    work.adopt(champion.options)
    return current_recipe(work) not in (champion.refreshed or champion.recipe, *champion.rejected)


def refresh(work: Workspace, accept: bool) -> Champion | None:
    """Make again the lists that have become outdated, and publish them. Returns None if nothing is new."""
    if not (needs_refresh(work) and (champion := Champion.published(work))):
        return None
    saved, table, settings = champion.saved(work), encoded_events(work), work.settings
    record_shown(work)
    rules = rules_for(work, table.no_events())
    plan = plan_refresh(work, champion, rules)
    events = pseudonymous(work, read_events(work, table.only(plan.to_read)) if plan else shared_events(work))
    events, training = without_non_products(events, rules), settings.training
    policy = Policy.for_events(events, training.min_per_user, training.min_per_item, settings.rules.repeat)
    recommender = Recommender.refreshed(saved, policy, events, table.last_time, plan.fallback if plan else None)
    version, recipe = work.lake.version("interactions"), current_recipe(work)
    champion = champion.model_copy(update={"interactions": version, "refreshed": recipe, "rejected": []})
    return publish_lists(work, champion, recommender.with_rules(rules), "refresh", accept, plan)
