"""Makes a champion's lists, and publishes them if they pass their checks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from shortlist.errors import InputError, ShortlistError
from shortlist.models.events import encode
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.scope import Scope
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.publish import registry
from shortlist.pipeline.publish.checks import ListCheck, ListCounts, check_length, check_rows, check_variety
from shortlist.pipeline.publish.refresh_plan import RefreshPlan, list_settings
from shortlist.pipeline.publish.rotation import record_shown
from shortlist.pipeline.publish.rules import promotions, rules_digest, today
from shortlist.pipeline.publish.scope import carried_columns, scope_for
from shortlist.pipeline.publish.scoring import fallback_lists, stage_lists
from shortlist.pipeline.train.champion import Champion, last_item_batch
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs.publish import compare_lists, named_lists, with_item_columns, with_kept_lists
from shortlist.storage.publications import Action, Publications
from shortlist.tracking import saved_model


class ChecksFailed(ShortlistError):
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
    _ = work.tracker  # opening it refuses another store than the one that has the champion
    return recipe in champion.rejected or (recipe == champion.recipe and not champion.refreshed)


def publish(work: Workspace, accept: bool) -> Champion:
    champion = Champion.waiting(work)
    if work.lake.note("identities").get("interactions") != champion.interactions:
        raise InputError("The champion is older than the data. Materialise it again, or use `shortlist run`.")
    recommender = champion.recommender(work)
    if work.settings.rules.rotation:
        record_shown(work)
        recommender = recommender.with_rules(champion.todays_rules(work))
    return publish_lists(work, champion, recommender, "run", accept)


def publish_lists(
    work: Workspace,
    champion: Champion,
    recommender: Recommender,
    action: Action,
    accept: bool,
    plan: RefreshPlan | None = None,
) -> Champion:
    """Make the lists and check them, then publish them with their similar items and their fallback.

    With a `plan`, the lists that it does not name stay as they are.
    """
    tables, people, top, scope = work.tables, identities(work), work.settings.top, scope_for(work) or Scope()
    customers = people["customer"].chunk(0).filter(plan.outdated) if plan else people["customer"].chunk(0)
    incumbent, champion, carried = Champion.published(work), _with_inputs(work, champion, action), carried_columns(work)
    fallback = fallback_lists(recommender, top, scope.shareable(work.settings.privacy.k))
    log.info("Making the lists")
    with tables.parts() as parts, ExitStack() as stack:
        faults = stage_lists(parts, recommender, customers, top, scope)
        if not len(customers):  # the engine needs a file to learn the columns from
            parts.write(0, fallback[:0].rename_columns({"user_id": "customer"}))
        origin = {"model_version": champion.model_version, "interactions_version": champion.interactions}
        lists, per = tables.read_parts(parts), [] if scope.groups is None else scope.groups.column_names[1:]
        rows = named_lists(lists, tables.read("identities"), tables.read("catalogue"), origin, per)
        if plan:
            staying = stack.enter_context(tables.staged(people.select(["user_id"]).filter(~plan.outdated)))
            rows = with_kept_lists(rows, tables.read(work.table("recommendations")), staying)
        findings = check_rows(faults, has_other_lists=plan is not None)
        findings += champion.findings if action == "run" else []
        if incumbent:
            now, then = ((one.rules, promotions(work.settings.rules, one.today)) for one in (champion, incumbent))
            findings += _compare(work, rows, recommender, scope.lists_each, incumbent, accept or now != then)
        _require_passed(findings, accept, standing=incumbent is not None)
        champion = champion.model_copy(update={"findings": findings})
        fallback = _titled(work, fallback.drop_columns(["user_id", "because_item_id"]), "item_id")
        if carried is not None:  # after the kept rows have joined, so that theirs are today's too
            rows = with_item_columns(rows, stack.enter_context(tables.staged(carried)))
            fallback = _with_columns(fallback, "item_id", carried)
        small = {"similar_items": _similar_items(work, recommender, plan)} if work is work.main else {}
        with publication(work, champion, action, recommender.rules):
            for table, content in (small | {work.table("fallback_recommendations"): fallback}).items():
                work.lake.put(table, content)
            tables.write(work.table("recommendations"), rows)
    others = f". The other {len(people) - len(customers):,} keep their lists" if plan else ""
    log.info("Published %s recommendations for %s users%s", f"{faults['rows']:,}", f"{len(customers):,}", others)
    return champion


def _with_inputs(work: Workspace, champion: Champion, action: Action) -> Champion:
    """The champion with a record of what its lists are now made from."""
    inputs = {
        "rules": rules_digest(work.settings, work.base),
        "today": today(work),
        "item_batch": last_item_batch(work.lake),
        "list_settings": list_settings(work.settings),
        "catalogue": work.lake.version("catalogue"),
        "trained_on": champion.interactions if action == "run" else champion.trained_on,
    }
    return champion.model_copy(update=inputs)


def _compare(
    work: Workspace, tonight: DataFrame, recommender: Recommender, lists_each: int, incumbent: Champion, waived: bool
) -> list[ListCheck]:
    """The checks of tonight's lists against those that are published."""
    if work.settings.rules.only_new:
        return [ListCheck(check, skipped="its lists follow what is new") for check in ("as_long", "varied")]
    top, eligible = work.settings.top, int(recommender.eligible_items.sum())
    published, people = map(work.tables.read, (work.table("recommendations"), "identities"))
    comparison = compare_lists(tonight, published, people).toArrow()
    new, old = (ListCounts.of(comparison, new=new) for new in (True, False))
    named = [str(ModelSpec.parse(text)) for text in work.settings.models]
    other_model = bool(named) and incumbent.model not in named
    together = (replace(counts, regulars=counts.regulars // lists_each) for counts in (new, old))
    variety = check_variety(next(together), next(together), eligible, top * lists_each, waived or other_model)
    return [check_length(new, old, top, waived), variety]


def _require_passed(findings: list[ListCheck], accept: bool, *, standing: bool) -> None:
    if any(finding.holds_back for finding in findings):
        raise ChecksFailed(findings, standing)
    excuse = "--accept was given" if accept else "you named the model or changed the rules"
    for finding in filter(lambda finding: finding.fault, findings):
        log.warning("%s. The lists are published all the same, as %s.", finding.fault, excuse)


def _similar_items(work: Workspace, recommender: Recommender, plan: RefreshPlan | None) -> pa.Table:
    if not plan:
        return _titled(work, recommender.similar_items(work.settings.top), "similar_item_id")
    rows, known = work.lake.get("similar_items"), recommender.data.item_ids.filter(plan.fallback.known)
    rows = rows.filter((encode(rows["item_id"], known) >= 0) & (encode(rows["item_id"], plan.similar_to) < 0))
    if not len(plan.similar_to):
        return rows
    new = _titled(work, recommender.similar_items(work.settings.top, plan.similar_to), "similar_item_id")
    return pa.concat_tables([rows, new.cast(rows.schema)])


@contextmanager
def publication(work: Workspace, champion: Champion, action: Action, rules: Rules | None) -> Iterator[None]:
    """Make the tables that the block writes, and the champion's model under these rules, the live publication."""
    publications, tracker = Publications.open(work.lake), work.tracker
    previous = live.publication if (live := publications.live(work.list_name)) else None
    if live and action == "rollback" and (restored := publications.numbered(live.previous)):
        previous = restored.previous
    new = replace(champion.as_publication(publications.next_number, action, previous, work.run_id), list=work.list_name)
    settings, scope = work.settings, scope_for(work)
    saved_scope = scope.shareable(settings.privacy.k).state() if scope else None
    registry.stage_update(
        work.home, new.publication, rules.state() if rules else None, settings.rules.repeat, saved_scope
    )
    with publications.publishing(new, settings.automation.retention_days):
        yield
    registry.apply_update(tracker, [new])


def _titled(work: Workspace, rows: pa.Table, key: str) -> pa.Table:
    rows = rows.set_column(rows.column_names.index("score"), "score", rows["score"].cast(pa.float64()))
    return _with_columns(rows, key, work.lake.get("catalogue", ["item_id", "title"]))


def _with_columns(rows: pa.Table, key: str, items: pa.Table) -> pa.Table:
    """The rows, with the columns that `items` has after `item_id`."""
    found = items.take(pc.index_in(rows[key], items["item_id"].combine_chunks()))
    for name in items.column_names[1:]:
        rows = rows.append_column(name, found[name])
    return rows
