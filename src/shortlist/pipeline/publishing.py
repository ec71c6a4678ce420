"""Publishes a champion's lists if they pass their checks, and refreshes them between retrains."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError, ShortlistError
from shortlist.models.blocks.recommender import RecommenderBlocks
from shortlist.models.policy import Policy
from shortlist.models.registry import ModelSpec
from shortlist.pipeline import preparation
from shortlist.pipeline.champion import Champion
from shortlist.pipeline.list_checks import Finding, check_length, check_rows, check_variety
from shortlist.pipeline.listing import published_tally, stage_lists
from shortlist.pipeline.rules import rules_digest
from shortlist.pipeline.splitting import pseudonymous, read_events
from shortlist.pipeline.training import rules_for
from shortlist.pipeline.workspace import Workspace, log
from shortlist.schema import BESIDE_THE_LISTS
from shortlist.spark_jobs.publish import named_lists
from shortlist.tracking import saved_model

_NOBODY = "no such customer"


class HeldBack(ShortlistError):
    """Tonight's lists failed a check, and the earlier ones stand."""

    def __init__(self, findings: list[Finding], standing: bool) -> None:
        faults = "; ".join(finding.fault for finding in findings if finding.holds_back)
        remedy = "The earlier lists stand. If the new data is right, use --accept; if not, --withdraw its file."
        super().__init__(f"The new lists were held back: {faults}. {remedy if standing else 'None are published.'}")
        self.findings = findings


def is_up_to_date(work: Workspace) -> bool:
    """Whether all that is published came from today's data and settings, or a rollback has set those aside."""
    champion, recipe = Champion.published(work), preparation.recipe(work)
    if champion is None or not work.lake.exists("splits") or not saved_model(work.home, champion.mlflow_run).exists():
        return False
    whole = all(work.lake.note(table).get("publication") == champion.publication for table in BESIDE_THE_LISTS)
    if recipe != champion.rejected and not (recipe == champion.recipe and not champion.refreshed and whole):
        return False
    work.tracker.promote(champion.model_version)  # in case the run that published them ended just before this
    return True


def publish(work: Workspace, accept: bool) -> Champion:
    champion = Champion.waiting(work)
    if work.lake.note("identities").get("interactions") != champion.interactions:
        raise InputError("The champion is older than the data. Materialise it again, or use `shortlist run`.")
    return _swap(work, champion, champion.recommender(work), accept)


def refresh(work: Workspace, accept: bool) -> Champion | None:
    """Fold what is new into the published model. Returns None if nothing is."""
    if (champion := Champion.published(work)) is None:
        raise InputError("There is no published model to refresh. `shortlist run` makes the first.")
    work.adopt(champion.options)
    if (recipe := preparation.recipe(work)) in (champion.refreshed or champion.recipe, champion.rejected):
        log.info("Nothing is new, so the published lists stand")
        return None
    saved, training = champion.saved(work), work.settings.training
    preparation.write_catalogue(work)
    events = pseudonymous(work, read_events(work))
    policy = Policy.for_events(events, training.min_per_user, training.min_per_item, work.settings.rules.repeat)
    recommender = RecommenderBlocks.refreshed(saved, policy, events).with_rules(rules_for(work, events.frame))
    changes: dict[str, Any] = {"interactions": work.lake.version("interactions"), "refreshed": recipe, "rejected": ""}
    return republish(work, champion.model_copy(update=changes), recommender, accept)


def republish(work: Workspace, champion: Champion, recommender: RecommenderBlocks, accept: bool) -> Champion:
    champion = _swap(work, champion.model_copy(update={"findings": []}), recommender, accept)
    _write_similar(work, champion, recommender)
    _write_fallback(work, champion, recommender)
    return champion


def _swap(work: Workspace, champion: Champion, recommender: RecommenderBlocks, accept: bool) -> Champion:
    """Check the lists, then replace `recommendations` in one commit."""
    tables, people = work.tables, preparation.identities(work)
    incumbent, rules = Champion.published(work), rules_digest(work.settings.rules, work.base)
    log.info("Making the lists")
    with tables.parts() as parts:
        judged, before = published_tally(work.lake, people, recommender) if incumbent else (None, None)
        tonight = stage_lists(parts, recommender, people["customer"].chunk(0), judged, work.settings.top)
        findings = [*check_rows(tonight), *champion.findings]
        if incumbent and before and judged is not None:
            n, named = work.settings.top, [str(ModelSpec.parse(text)) for text in work.settings.models]
            meant = accept or rules != incumbent.rules
            findings.append(check_length(tonight, before, n, waived=meant))
            meant = meant or (bool(named) and incumbent.model not in named)
            eligible = int(recommender.shared.eligible_items.sum())
            findings.append(check_variety(tonight, before, int(judged.sum()), eligible, n, waived=meant))
        if any(finding.holds_back for finding in findings):
            raise HeldBack(findings, standing=incumbent is not None)
        excuse = "--accept was given" if accept else "you named the model or changed the rules"
        for finding in filter(lambda finding: finding.fault, findings):
            log.warning("%s. The lists are published all the same, as %s.", finding.fault, excuse)
        number = 1 + max((note["publication"] for _, note in work.lake.notes("recommendations")), default=0)
        stamps = {"rules": rules, "items": work.lake.version("items"), "publication": number, "run": work.run_id}
        champion = champion.model_copy(update={"findings": findings, **stamps})
        origin = {"model_version": champion.model_version, "interactions_version": champion.interactions}
        rows = named_lists(tables.read_parts(parts), tables.read("identities"), tables.read("catalogue"), origin)
        tables.write("recommendations", rows, note=champion.model_dump())
    work.tracker.promote(champion.model_version)
    log.info("Published %s recommendations for %s users", f"{tonight.rows:,}", f"{len(people):,}")
    return champion


def write_similar(work: Workspace) -> None:
    champion = require_published(work)
    _write_similar(work, champion, champion.recommender(work))


def _write_similar(work: Workspace, champion: Champion, recommender: RecommenderBlocks) -> None:
    _write_titled(work, "similar_items", recommender.similar_items(work.settings.top), champion)


def write_fallback(work: Workspace) -> None:
    champion = require_published(work)
    _write_fallback(work, champion, champion.recommender(work))


def _write_fallback(work: Workspace, champion: Champion, recommender: RecommenderBlocks) -> None:
    rows = recommender.shared.recommend([_NOBODY], work.settings.top).drop_columns(["user_id", "because_item_id"])
    _write_titled(work, "fallback_recommendations", rows, champion)


def _write_titled(work: Workspace, table: str, rows: pa.Table, champion: Champion) -> None:
    key = "similar_item_id" if "similar_item_id" in rows.column_names else "item_id"
    catalogue = work.lake.get("catalogue", ["item_id", "title"])
    titles = catalogue["title"].take(pc.index_in(rows[key], catalogue["item_id"].combine_chunks()))
    rows = rows.set_column(rows.column_names.index("score"), "score", rows["score"].cast(pa.float64()))
    work.lake.put(table, rows.append_column("title", titles), note={"publication": champion.publication})


def require_published(work: Workspace) -> Champion:
    if (champion := Champion.published(work)) is None:
        raise InputError("No lists are published yet. `shortlist run` publishes them.")
    return champion
