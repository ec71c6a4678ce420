"""Works out which lists a refresh must make again, and whose events it needs for that."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.settings import Settings
from shortlist.models import storage
from shortlist.models.baselines.dislikes import count_dislikes
from shortlist.models.baselines.fallback import Fallback, count_recent
from shortlist.models.baselines.popular import Popular
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME, Events, encode, followed_by_others
from shortlist.models.policy import DAY
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.pipeline.prepare.changes import MOST_CUSTOMERS, EventChanges, changes_since, collect_codes
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.prepare.signals import has_other_roles, signalled_items
from shortlist.pipeline.train.champion import Champion
from shortlist.pipeline.train.placement import placement
from shortlist.pipeline.workspace import Workspace, digest, log
from shortlist.spark_jobs import changes as jobs


@dataclass(frozen=True)
class RefreshPlan:
    """The part of a publication that is outdated."""

    outdated: np.ndarray
    """A mask of the rows of `identities`: the customers who get new lists."""
    similar_to: pa.Array
    """The items that get new similar items."""
    to_read: np.ndarray
    """The codes of those customers, and of the customers of those items."""
    fallback: Fallback
    """The item statistics of all today's events."""


class _EveryList(Exception):
    """No list can be kept. The message says why."""


def list_settings(settings: Settings) -> str:
    """A digest of the settings whose change concerns every list."""
    rules = settings.rules.model_dump(include={"repeat", "max_per_category", "family", "max_alike"})
    shape = [value for name, value in settings.shape().items() if name != "columns"]
    return digest(
        settings.top,
        settings.training.model_dump(),
        rules,
        version("shortlist"),
        *shape,
        *settings.events.named.items(),
    )


def plan_refresh(work: Workspace, champion: Champion, rules: Rules | None) -> RefreshPlan | None:
    """What has become outdated in the live publication, under today's rules. None stands for everything."""
    try:
        return _plan(work, champion, rules)
    except _EveryList as reason:
        log.info("Every list is made again, as %s", reason)
        return None


def _plan(work: Workspace, champion: Champion, rules: Rules | None) -> RefreshPlan:
    saved, people = champion.saved(work), identities(work)
    if work.settings.per or work.settings.within:
        raise _EveryList("the list has `per` or `within`")
    old_rules = Rules.restore(state) if (state := storage.load(saved, "rules")) else None
    if any(one and one.settings.uses_new_items for one in (old_rules, rules)):
        raise _EveryList("items stop being new as time passes")
    since_lists, since_training = _changes(work, champion)
    _require_few(len(since_training.codes), len(people))
    item_ids = followed_by_others(storage.load(saved, "data", "item_ids"), since_lists.now.item_ids)
    fallback = _todays_fallback(work, saved, since_training, item_ids)
    items = _outdated_items(work, champion, item_ids, fallback, old_rules, rules)

    tables, codes = work.tables, people["code"].to_numpy()
    with tables.staged(items) as staged:
        lists = tables.read("identities"), tables.read(work.table("recommendations"))
        by_item = collect_codes(jobs.with_outdated_lists(*lists, staged, work.settings.top, Popular.name))
    by_exclusion = codes[encode(people["customer"], _with_other_exclusions(old_rules, rules)) >= 0]
    found = reduce(np.union1d, (since_lists.codes, by_item, by_exclusion, _with_released_items(work, since_lists)))
    outdated = np.isin(codes, found)
    _require_few(int(outdated.sum()), len(people))

    similar_to = _with_outdated_similar_items(work, item_ids.filter(fallback.known), items)
    anyone = codes[people["events"].to_numpy() > 0][:1]  # models are not made to fold in nobody
    to_read = reduce(np.union1d, (codes[outdated], _customers_of(work, similar_to), anyone))
    return RefreshPlan(outdated, similar_to, to_read, fallback)


def _changes(work: Workspace, champion: Champion) -> tuple[EventChanges, EventChanges]:
    """The changes to the events since the lists were made, and since their model was trained."""
    training = work.settings.training
    if champion.rejected:
        raise _EveryList("the published ones were rolled back")
    if champion.list_settings != list_settings(work.settings):
        raise _EveryList("the settings or the version of Shortlist have changed")
    if max(training.min_per_user, training.min_per_item) > 1:
        raise _EveryList("under minimum counts one event can change what is learnt from anyone")
    if champion.non_products != work.settings.rules.non_products:
        raise _EveryList("the model was trained with other non-products")
    since_lists = changes_since(work, champion.interactions)
    is_first = champion.trained_on == champion.interactions
    since_training = since_lists if is_first else changes_since(work, champion.trained_on)
    has_catalogue = champion.catalogue is not None and work.lake.has_version("catalogue", champion.catalogue)
    if not (since_lists and since_training and has_catalogue):
        raise _EveryList("the earlier tables are no longer there to compare with")
    if has_other_roles(champion.saved(work), since_training):
        raise _EveryList("the types of event have other roles than in training")
    return since_lists, since_training


def _require_few(concerned: int, customers: int) -> None:
    if concerned > MOST_CUSTOMERS * customers:
        raise _EveryList("the changes concern most customers")


def _todays_fallback(work: Workspace, saved: Path, changes: EventChanges, item_ids: pa.Array) -> Fallback:
    """The counts of the training data, corrected by those of the customers whose events have changed."""
    trained = Fallback(**storage.load(saved, "fallback"))
    popular, table = trained.popular, changes.now
    if not hasattr(popular, "customers"):
        raise _EveryList("an earlier version of Shortlist trained the model")
    counts = changes.difference(placement(work).backend, partial(_count, popular.threshold, trained.season), item_ids)
    counts[:, : len(popular.customers)] += [popular.customers, popular.dislikes, *trained.recent]
    counts[:, encode(item_ids, pa.array(work.settings.rules.non_products, pa.string())) >= 0] = 0
    catalogue = table.no_events().recoded(item_ids).catalogue
    popular = popular.recounted(counts[0], counts[1], int(np.count_nonzero(identities(work)["events"].to_numpy())))
    listed = False if catalogue is None else catalogue["listed"].to_numpy()
    listed = listed | signalled_items(saved, changes, placement(work).backend, item_ids)
    return replace(trained, popular=popular, known=(counts[0] > 0) | listed, recent=counts[2:])


def _count(threshold: float | None, season: tuple[int, ...], events: Events) -> np.ndarray:
    data = Dataset.from_events(events)
    return np.stack([data.popularity, count_dislikes(threshold, data), *count_recent(season, data)])


def _outdated_items(
    work: Workspace, champion: Champion, item_ids: pa.Array, fallback: Fallback, old: Rules | None, new: Rules | None
) -> pa.Table:
    """The items that a published row can no longer name as it does: `item_id, as_item, as_reason`."""
    before, now = CodedRules.of(old, item_ids), CodedRules.of(new, item_ids)
    trained = slice(len(fallback.learnt))
    if (now.eligible & ~before.eligible & fallback.known)[trained].any():
        raise _EveryList("an item has become available")
    if not np.array_equal(_pins_in(old, item_ids), _pins_in(new, item_ids)):
        raise _EveryList("a pin has begun or ended")
    old_boosts, boosts = (np.ones(len(item_ids)) if rules.boosts is None else rules.boosts for rules in (before, now))
    if (old_boosts != boosts)[trained].any():
        raise _EveryList("a boost has begun or ended")
    if old and new:
        for group in {"category", "family"}.intersection(new.details.column_names):
            both = old.details["item_id"].filter(encode(old.details["item_id"], item_ids.filter(fallback.known)) >= 0)
            if old.detail(group, both.combine_chunks()) != new.detail(group, both.combine_chunks()):
                raise _EveryList(f"an item has another {group}")
    lakes = replace(work.lake, pinned={"catalogue": champion.catalogue}), work.lake
    old_titles, titles = (_titles(lake.get("catalogue", ["item_id", "title"]), item_ids) for lake in lakes)
    retitled = pc.not_equal(old_titles, titles).to_numpy()
    as_item, as_reason = retitled | ~(now.eligible & fallback.known), retitled | now.denied
    return pa.table({"item_id": item_ids, "as_item": as_item, "as_reason": as_reason}).filter(as_item | as_reason)


def _pins_in(rules: Rules | None, item_ids: pa.Array) -> np.ndarray:
    """The pins that are on lists, and so not those of items that were unknown when the rules were built."""
    if rules is None or not rules.settings.pins:
        return np.empty((0, 2))
    return CodedRules.of(rules.only(rules.details["item_id"]), item_ids).pins


def _titles(catalogue: pa.Table, item_ids: pa.Array) -> pa.ChunkedArray:
    return catalogue["title"].take(pc.index_in(item_ids, catalogue["item_id"].combine_chunks())).fill_null("")


def _with_other_exclusions(old: Rules | None, new: Rules | None) -> pa.Array:
    """The pseudonyms of the customers who have gained or lost an exclusion."""
    pairs = [rules.exclusions.group_by(["user_id", "item_id"]).aggregate([]) for rules in (old, new) if rules]
    if not pairs:
        return pa.array([], pa.string())
    counted = pa.concat_tables(pairs).group_by(["user_id", "item_id"]).aggregate([([], "count_all")])
    return counted.filter(pc.field("count_all") == 1)["user_id"].combine_chunks()


def _with_released_items(work: Workspace, changes: EventChanges) -> np.ndarray:
    """The customers with an event that the days of the repeat policy have passed since the lists were made."""
    days, (first, last) = work.settings.rules.repeat, sorted((changes.earlier.last_time, changes.now.last_time))
    if isinstance(days, str) or first == last:
        return np.empty(0, np.int32)
    start, end = (max(time - round(days * DAY), NO_TIME + 1) for time in (first, last))
    return collect_codes(jobs.with_events_between(work.tables.read("encoded_events"), start, end))


def _with_outdated_similar_items(work: Workspace, known: pa.Array, items: pa.Table) -> pa.Array:
    """The known items that have no similar items yet, or an outdated one."""
    if work is not work.main:  # similar items are the top-level list's
        return known[:0]
    rows = work.lake.get("similar_items", ["item_id", "similar_item_id"])
    outdated = items.filter(items["as_item"])["item_id"].combine_chunks()
    owners = pc.unique(rows["item_id"].filter(encode(rows["similar_item_id"], outdated) >= 0))
    return known.filter((encode(known, pc.unique(rows["item_id"])) < 0) | (encode(known, owners) >= 0))


def _customers_of(work: Workspace, item_ids: pa.Array) -> np.ndarray:
    if not len(item_ids):
        return np.empty(0, np.int32)
    tables = work.tables
    with tables.staged(pa.table({"item_id": item_ids})) as items:
        return collect_codes(jobs.with_items(tables.read("encoded_events"), tables.read("item_codes"), items))
