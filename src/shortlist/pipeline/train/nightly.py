"""Between full comparisons, a run checks the published model on the new events and refits it from where it stood."""

from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np

from shortlist.errors import InputError
from shortlist.evaluation.metrics.definitions import PerUser
from shortlist.evaluation.scoring import score_all
from shortlist.models import storage
from shortlist.models.events import Events
from shortlist.models.fitting import scores_on_buckets
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import without_non_products
from shortlist.pipeline.prepare.recipe import current_recipe, undated
from shortlist.pipeline.publish.checks import ListCheck, is_clear_drop
from shortlist.pipeline.train.champion import Champion, train_champion
from shortlist.pipeline.train.training import bench
from shortlist.pipeline.workspace import Workspace, log
from shortlist.tracking import saved_model

FEWEST_EVENTS = 100_000
"""With fewer, the comparison is quick and its winner changes often."""
_LEEWAY = timedelta(hours=2)  # a run reaches this point at another time each night
_MOST_GROWTH = 1.2
_KEPT_LIFT = 0.5  # of the champion's lift over popularity when it was chosen
_USERS_TO_CHECK_BY = 30


def refit_check(work: Workspace) -> ListCheck | None:
    """The published model's check on the new events, if this run need only refit it. None calls for a comparison."""
    return work.keep(f"refit check of {work.list_name}", work.lake.version("splits"), partial(_decide, work))


def refit_champion(work: Workspace, check: ListCheck, accept: bool) -> Champion:
    published = Champion.published(work)
    assert published
    spec, folder = ModelSpec.parse(published.model), published.saved(work)
    model = spec.build(**published.settings)
    model.warm_start(
        storage.load(folder, "model", mapped=bench(work).events.stored is not None),
        storage.load(folder, "data", "item_ids"),
    )
    findings = [check, ListCheck("holds_up", skipped="the published model was refitted with the same settings")]
    return train_champion(work, spec, published.settings, model, findings, published.comparison, accept, is_refit=True)


def _decide(work: Workspace) -> ListCheck | None:
    published, days = Champion.published(work), work.settings.automation.compare_days
    events = work.lake.rows("interactions")
    if not (published and (last := published.comparison) and days and events >= FEWEST_EVENTS):
        return None
    recipe = current_recipe(work, last_batch=published.batch)
    reasons = {
        "it is due": datetime.now(UTC) - last.time >= timedelta(days=days) - _LEEWAY,
        "settings or earlier files have changed": undated(published.recipe) != undated(recipe),
        "the data has grown by a fifth": events > _MOST_GROWTH * last.events,
        "the published model is gone": not saved_model(work.home, published.mlflow_run).exists(),
        "the events have no times": bench(work).events.time is None,
    }
    reason = next((reason for reason, holds in reasons.items() if holds), None)
    if not reason and not (reason := (check := _check_on_new_events(work, published, last.lift)).fault):
        log.info("Refitting %s, which was chosen on %s", published.model, f"{last.time:%Y-%m-%d}")
        return check
    log.info("Comparing all the models, as %s", reason)
    return None


def _check_on_new_events(work: Workspace, published: Champion, lift: float) -> ListCheck:
    """Measure the model, and popularity, on the events that came after those it learnt from."""
    on, folder, metric = bench(work), published.saved(work), f"map@{work.settings.top}"
    since = storage.load(folder, "data", "now")
    events, rules = without_non_products(on.events, on.rules), on.rules and on.rules.as_of(since)
    earlier, later = (events.where(events.buckets.map(partial(_after, since, side))) for side in (False, True))
    try:
        if earlier.stored is not None and not scores_on_buckets(ModelSpec.parse(published.model).build()):
            return ListCheck("beats_popularity", f"{published.model} cannot be measured a bucket at a time")
        model = Recommender.refreshed(folder, on.policy, earlier).with_rules(rules)
    except InputError as error:  # it is someone's own model, and has been uninstalled
        return ListCheck("beats_popularity", f"the published model cannot be loaded ({error})")
    holdout = on.holdout_of(model.data, on.sampled(later))
    try:
        if len(holdout.known_users) < _USERS_TO_CHECK_BY:
            return ListCheck("beats_popularity", skipped="too few customers have new events")
        popular = Recommender(model.fallback.popular, model.data, model.fallback, rules)
        ours, theirs = (score_all(one, holdout, [on.top], metric)[0][metric] for one in (model, popular))
    finally:
        model.drop()
        holdout.drop()
    assert isinstance(ours, PerUser) and isinstance(theirs, PerUser)
    expected = max(1.0, _KEPT_LIFT * lift) * theirs.values
    drops = expected - ours.values
    if is_clear_drop(drops.mean(), expected.mean(), drops.std() / np.sqrt(len(drops))):
        fault = f"on the new events {published.model} has {metric} {ours.overall:.4f}, popularity {theirs.overall:.4f}"
        return ListCheck("beats_popularity", fault)
    return ListCheck("beats_popularity")


def _after(time: int, wanted: bool, events: Events) -> np.ndarray:
    assert events.time is not None
    return (events.time > time) == wanted
