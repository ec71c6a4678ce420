"""Publishes a champion's lists if they pass their checks, and refreshes them between retrains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError, ShortlistError
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules
from shortlist.pipeline.prepare.events import pseudonymous, read_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.publish import registry
from shortlist.pipeline.publish.checks import ListCheck, ListCounts, check_length, check_rows, check_variety
from shortlist.pipeline.publish.rules import rules_digest
from shortlist.pipeline.publish.scoring import stage_lists
from shortlist.pipeline.train.champion import Champion, last_item_batch
from shortlist.pipeline.train.training import rules_for
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs.publish import compare_lists, named_lists
from shortlist.storage.publications import Action, Publications
from shortlist.tracking import saved_model

_NOBODY = "no such customer"


class HeldBack(ShortlistError):
    """Tonight's lists failed a check, and the earlier ones stand."""

    def __init__(self, findings: list[ListCheck], standing: bool) -> None:
        faults = "; ".join(finding.fault for finding in findings if finding.holds_back)
        remedy = "The earlier lists stand. If the new data is right, use --accept; if not, --withdraw its file."
        super().__init__(f"The new lists were held back: {faults}. {remedy if standing else 'None are published.'}")
        self.findings = findings


def is_up_to_date(work: Workspace) -> bool:
    """Whether all that is published came from today's data and settings, or a rollback has set those aside."""
    champion, recipe = Champion.published(work), current_recipe(work)
    if champion is None or not work.lake.exists("splits") or not saved_model(work.home, champion.mlflow_run).exists():
        return False
    return recipe in champion.rejected or (recipe == champion.recipe and not champion.refreshed)


def publish(work: Workspace, accept: bool) -> Champion:
    champion = Champion.waiting(work)
    if work.lake.note("identities").get("interactions") != champion.interactions:
        raise InputError("The champion is older than the data. Materialise it again, or use `shortlist run`.")
    return publish_lists(work, champion, champion.recommender(work), "run", accept)


def needs_refresh(work: Workspace) -> bool:
    """Take on the published model's flags, and say whether the data or the rules have changed since its lists."""
    if (champion := Champion.published(work)) is None:
        raise InputError("There is no published model to refresh. `shortlist run` makes the first.")
    work.adopt(champion.options)
    return current_recipe(work) not in (champion.refreshed or champion.recipe, *champion.rejected)


def refresh(work: Workspace, accept: bool) -> Champion | None:
    """Fold what is new into the published model. Returns None if nothing is."""
    if not (needs_refresh(work) and (champion := Champion.published(work))):
        return None
    recipe = current_recipe(work)
    saved, training = champion.saved(work), work.settings.training
    events = pseudonymous(work, read_events(work))
    policy = Policy.for_events(events, training.min_per_user, training.min_per_item, work.settings.rules.repeat)
    recommender = Recommender.refreshed(saved, policy, events).with_rules(rules_for(work, events))
    changes: dict[str, Any] = {"interactions": work.lake.version("interactions"), "refreshed": recipe, "rejected": []}
    return publish_lists(work, champion.model_copy(update=changes), recommender, "refresh", accept)


def publish_lists(
    work: Workspace, champion: Champion, recommender: Recommender, action: Action, accept: bool
) -> Champion:
    """Make the lists and check them, then publish them with their similar items and their fallback."""
    tables, people, top = work.tables, identities(work), work.settings.top
    incumbent, rules = Champion.published(work), rules_digest(work.settings.rules, work.base)
    log.info("Making the lists")
    with tables.parts() as parts:
        faults = stage_lists(parts, recommender, people["customer"].chunk(0), top)
        findings = [*check_rows(faults), *(champion.findings if action == "run" else ())]
        origin = {"model_version": champion.model_version, "interactions_version": champion.interactions}
        rows = named_lists(tables.read_parts(parts), tables.read("identities"), tables.read("catalogue"), origin)
        if incumbent:
            comparison = compare_lists(rows, tables.read("recommendations"), tables.read("identities")).toArrow()
            tonight, before = (ListCounts.of(comparison, new=new) for new in (True, False))
            named = [str(ModelSpec.parse(text)) for text in work.settings.models]
            meant = accept or rules != incumbent.rules
            findings.append(check_length(tonight, before, top, waived=meant))
            meant = meant or (bool(named) and incumbent.model not in named)
            eligible = int(recommender.eligible_items.sum())
            findings.append(check_variety(tonight, before, eligible, top, waived=meant))
        if any(finding.holds_back for finding in findings):
            raise HeldBack(findings, standing=incumbent is not None)
        excuse = "--accept was given" if accept else "you named the model or changed the rules"
        for finding in filter(lambda finding: finding.fault, findings):
            log.warning("%s. The lists are published all the same, as %s.", finding.fault, excuse)
        stamps = {"findings": findings, "rules": rules, "item_batch": last_item_batch(work.lake)}
        champion = champion.model_copy(update=stamps)
        similar = recommender.similar_items(top)
        fallback = recommender.recommend([_NOBODY], top).drop_columns(["user_id", "because_item_id"])
        with publication(work, champion, action, recommender.rules):
            work.lake.put("similar_items", _titled(work, similar, "similar_item_id"))
            work.lake.put("fallback_recommendations", _titled(work, fallback, "item_id"))
            tables.write("recommendations", rows)
    log.info("Published %s recommendations for %s users", f"{faults['rows']:,}", f"{len(people):,}")
    return champion


@contextmanager
def publication(work: Workspace, champion: Champion, action: Action, rules: Rules | None) -> Iterator[None]:
    """Make the tables that the block writes, and the champion's model under these rules, the live publication."""
    publications, tracker = Publications.open(work.lake), work.tracker
    previous = live.publication if (live := publications.live) else None
    if live and action == "rollback" and (restored := publications.numbered(live.previous)):
        previous = restored.previous
    new = champion.as_publication(publications.next_number, action, previous, work.run_id)
    registry.stage_update(work.home, new.publication, rules.state() if rules else None)
    with publications.publishing(new, work.settings.automation.retention_days):
        yield
    registry.apply_update(tracker, new)


def _titled(work: Workspace, rows: pa.Table, key: str) -> pa.Table:
    catalogue = work.lake.get("catalogue", ["item_id", "title"])
    titles = catalogue["title"].take(pc.index_in(rows[key], catalogue["item_id"].combine_chunks()))
    rows = rows.set_column(rows.column_names.index("score"), "score", rows["score"].cast(pa.float64()))
    return rows.append_column("title", titles)
