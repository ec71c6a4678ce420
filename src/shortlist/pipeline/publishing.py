"""Publishes a champion's lists if they pass their checks, and refreshes them between retrains."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError, ShortlistError
from shortlist.models.dataset import Dataset
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.pipeline import preparation
from shortlist.pipeline.champion import Champion
from shortlist.pipeline.list_checks import Finding, check_length, check_rows, check_variety
from shortlist.pipeline.rules import rules_digest
from shortlist.pipeline.training import rules_for
from shortlist.pipeline.workspace import Workspace, log
from shortlist.schema import BESIDE_THE_LISTS
from shortlist.spark_jobs.publish import named_lists, titled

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
    if champion is None or not work.lake.exists("splits") or not work.tracker.saved(champion.mlflow_run).exists():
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
    trained = champion.recommender(work)
    preparation.write_catalogue(work)
    events = preparation.pseudonymous(work, preparation.read_events(work))
    data = Dataset.from_events(events, repeat=work.settings.rules.repeat, **work.settings.training.model_dump())
    recommender = trained.with_rules(None).for_dataset(data).with_rules(rules_for(work, events))
    changes: dict[str, Any] = {"interactions": work.lake.version("interactions"), "refreshed": recipe, "rejected": ""}
    return republish(work, champion.model_copy(update=changes), recommender, accept)


def republish(work: Workspace, champion: Champion, recommender: Recommender, accept: bool) -> Champion:
    champion = _swap(work, champion.model_copy(update={"findings": []}), recommender, accept)
    _write_similar(work, champion, recommender)
    _write_fallback(work, champion, recommender)
    return champion


def _swap(work: Workspace, champion: Champion, recommender: Recommender, accept: bool) -> Champion:
    """Check the lists, then replace `recommendations` in one commit."""
    n, incumbent, rules = work.settings.top, Champion.published(work), rules_digest(work.settings.rules, work.base)
    customers = preparation.identities(work)["customer"].chunk(0)
    lists = recommender.recommend(customers, n)
    findings = [*check_rows(lists, customers, recommender, n), *champion.findings]
    if incumbent:
        before, named = _published_lists(work), [str(ModelSpec.parse(text)) for text in work.settings.models]
        meant = accept or rules != incumbent.rules
        findings.append(check_length(lists, before, n, waived=meant))
        meant = meant or (bool(named) and incumbent.model not in named)
        findings.append(check_variety(lists, before, recommender, n, waived=meant))
    if any(finding.holds_back for finding in findings):
        raise HeldBack(findings, standing=incumbent is not None)
    for finding in filter(lambda finding: finding.fault, findings):
        log.warning(
            "%s. Published %s.", finding.fault, "by override" if accept else "since you chose the model or rules"
        )
    number = 1 + max((note["publication"] for _, note in work.lake.notes("recommendations")), default=0)
    stamps = {"rules": rules, "items": work.lake.version("items"), "publication": number, "run": work.run_id}
    champion, tables = champion.model_copy(update={"findings": findings, **stamps}), work.tables
    with tables.staged("lists", lists.rename_columns({"user_id": "customer"})) as staged:
        origin = {"model_version": champion.model_version, "interactions_version": champion.interactions}
        named_rows = named_lists(staged, tables.read("identities"), tables.read("catalogue"), origin)
        tables.write("recommendations", named_rows, note=champion.model_dump())
    work.tracker.promote(champion.model_version)
    log.info("Published %s recommendations for %s users", f"{lists.num_rows:,}", f"{len(customers):,}")
    return champion


def _published_lists(work: Workspace) -> pa.Table:
    """Under pseudonyms, as a model makes them."""
    rows, people = work.lake.get("recommendations", ["user_id", "item_id"]), preparation.identities(work)
    return rows.set_column(
        0, "user_id", people["customer"].take(pc.index_in(rows["user_id"], people["user_id"].chunk(0)))
    )


def write_similar(work: Workspace) -> None:
    champion = require_published(work)
    _write_similar(work, champion, champion.recommender(work))


def _write_similar(work: Workspace, champion: Champion, recommender: Recommender) -> None:
    _write_titled(work, "similar_items", recommender.similar_items(work.settings.top), champion)


def write_fallback(work: Workspace) -> None:
    champion = require_published(work)
    _write_fallback(work, champion, champion.recommender(work))


def _write_fallback(work: Workspace, champion: Champion, recommender: Recommender) -> None:
    rows = recommender.recommend([_NOBODY], work.settings.top).drop_columns(["user_id", "because_item_id"])
    _write_titled(work, "fallback_recommendations", rows, champion)


def _write_titled(work: Workspace, table: str, rows: pa.Table, champion: Champion) -> None:
    key = "similar_item_id" if "similar_item_id" in rows.column_names else "item_id"
    with work.tables.staged(table, rows) as staged:
        frame = titled(staged, work.tables.read("catalogue"), key)
        work.tables.write(table, frame, note={"publication": champion.publication})


def require_published(work: Workspace) -> Champion:
    if (champion := Champion.published(work)) is None:
        raise InputError("No lists are published yet. `shortlist run` publishes them.")
    return champion
