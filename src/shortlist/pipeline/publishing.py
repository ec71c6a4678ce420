"""Publishes a champion's lists if they pass their checks, refreshes them between retrains, and rolls them back."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.exceptions import DeltaError

from shortlist.errors import InputError, ShortlistError
from shortlist.models.dataset import Dataset
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.pipeline import preparation
from shortlist.pipeline.champion import Champion
from shortlist.pipeline.list_checks import Finding, check_rows, check_variety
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
    """Whether all that is published came from today's data and settings."""
    champion = Champion.published(work)
    if champion is None or champion.recipe != preparation.recipe(work):
        return False
    if any(work.lake.note(table).get("model_version") != champion.model_version for table in BESIDE_THE_LISTS):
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
    if (recipe := preparation.recipe(work)) in (champion.recipe, champion.refreshed):
        log.info("Nothing is new, so the published lists stand")
        return None
    preparation.write_catalogue(work)
    events = preparation.pseudonymous(work, preparation.read_events(work))
    data = Dataset.from_events(events, repeat=work.settings.rules.repeat, **work.settings.training.model_dump())
    recommender = champion.recommender(work).with_rules(None).for_dataset(data).with_rules(rules_for(work, events))
    changes: dict[str, Any] = {"interactions": work.lake.version("interactions"), "refreshed": recipe, "findings": []}
    champion = _swap(work, champion.model_copy(update=changes), recommender, accept)
    _write_fallback(work, champion, recommender)
    return champion


def _swap(work: Workspace, champion: Champion, recommender: Recommender, accept: bool) -> Champion:
    """Check the lists, then replace `recommendations` in one commit."""
    n, incumbent = work.settings.top, Champion.published(work)
    customers = preparation.identities(work)["customer"].chunk(0)
    lists = recommender.recommend(customers, n)
    findings = [*check_rows(lists, customers, recommender, n), *champion.findings]
    if incumbent:
        named = [str(ModelSpec.parse(text)) for text in work.settings.models]
        asked_for = bool(named) and incumbent.model not in named
        findings.append(check_variety(lists, _published_lists(work), recommender, n, waived=accept or asked_for))
    if any(finding.holds_back for finding in findings):
        raise HeldBack(findings, standing=incumbent is not None)
    for finding in filter(lambda finding: finding.fault, findings):
        log.warning("%s. Published as %s.", finding.fault, "overridden" if accept else "you named the model")
    champion = champion.model_copy(update={"findings": findings, "run": work.run_id})
    tables = work.tables
    with tables.staged("lists", lists.rename_columns({"user_id": "customer"})) as staged:
        origin = {"model_version": champion.model_version, "interactions_version": champion.interactions}
        named = named_lists(staged, tables.read("identities"), tables.read("catalogue"), origin)
        tables.write("recommendations", named, note=champion.model_dump())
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
    champion = _require_published(work)
    _write_titled(work, "similar_items", champion.recommender(work).similar_items(work.settings.top), champion)


def write_fallback(work: Workspace) -> None:
    champion = _require_published(work)
    _write_fallback(work, champion, champion.recommender(work))


def _write_fallback(work: Workspace, champion: Champion, recommender: Recommender) -> None:
    rows = recommender.recommend([_NOBODY], work.settings.top).drop_columns(["user_id", "because_item_id"])
    _write_titled(work, "fallback_recommendations", rows, champion)


def _write_titled(work: Workspace, table: str, rows: pa.Table, champion: Champion) -> None:
    key = "similar_item_id" if "similar_item_id" in rows.column_names else "item_id"
    with work.tables.staged(table, rows) as staged:
        frame = titled(staged, work.tables.read("catalogue"), key)
        work.tables.write(table, frame, note={"model_version": champion.model_version})


def _require_published(work: Workspace) -> Champion:
    if (champion := Champion.published(work)) is None:
        raise InputError("No lists are published yet. `shortlist run` publishes them.")
    return champion


def roll_back(work: Workspace) -> Champion:
    """Restore the lists of the model before the published one, and its alias."""
    lake, current = work.lake, _require_published(work)
    earlier = ((at, Champion(**note)) for at, note in lake.notes("recommendations"))
    version, previous = next(((at, c) for at, c in earlier if c.model_version < current.model_version), (0, None))
    if previous is None or not work.tracker.saved(previous.mlflow_run).exists():
        raise InputError("There are no earlier lists to go back to. Erasure and the retention period remove them.")
    # Under today's recipe, or the next unattended run would publish the rejected lists again.
    previous = previous.model_copy(update={"recipe": current.recipe, "refreshed": current.refreshed, "run": ""})
    try:
        lake.restore("recommendations", version, previous.model_dump())
    except DeltaError:
        raise InputError("The earlier lists are past automation.retention_days, and have been deleted.") from None
    work.tracker.promote(previous.model_version)
    for table in BESIDE_THE_LISTS:
        for at, note in lake.notes(table):
            if note["model_version"] == previous.model_version:
                lake.restore(table, at, note)
                break
    return previous
