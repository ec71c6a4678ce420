"""Reads what a list's `per`, `within` and `columns` name, from the item table, the customer table and the events."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.lists import column_name
from shortlist.errors import InputError, suggest
from shortlist.models.events import encode
from shortlist.models.rules.item_columns import column_names, item_column
from shortlist.models.rules.scope import Scope, build_scope
from shortlist.pipeline.prepare.encoding import encoded_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs import places as jobs
from shortlist.spark_jobs.event_types import is_target, is_used
from shortlist.spark_jobs.joins import matching

_PLACES = pa.schema({"user_id": pa.string(), "within": pa.string()})
_SOLD = pa.schema({"within": pa.string(), "item_id": pa.string()})


def scope_for(work: Workspace) -> Scope | None:
    """The list's scope, with its customers under their pseudonyms."""
    settings = work.settings
    if not (settings.per or settings.within):
        return build_scope(settings, pa.array([], pa.string()), None)

    def build() -> Scope | None:
        catalogue = work.lake.get("catalogue")
        scope = build_scope(settings, catalogue["item_id"].combine_chunks(), catalogue if len(catalogue) else None)
        return _with_places(work, scope, settings.within, catalogue) if scope and settings.within else scope

    versions = [work.lake.version(table) for table in ("interactions", "users", "catalogue")]
    return work.keep(f"scope of {work.list_name}", (settings.purpose, settings.per, settings.within, *versions), build)


def carried_columns(work: Workspace) -> pa.Table | None:
    """`item_id` and the item table's `columns`, under the names that they have in the list's tables."""
    settings = work.settings
    names = [name for name in settings.columns if column_name(name) != column_name(settings.per or "")]
    if not names:
        return None
    catalogue = work.lake.get("catalogue")
    columns = {column_name(name): item_column(catalogue if len(catalogue) else None, name, "columns") for name in names}
    return pa.table({"item_id": catalogue["item_id"].cast(pa.string()), **columns})


def _with_places(work: Workspace, scope: Scope, name: str, catalogue: pa.Table) -> Scope:
    users = work.lake.get("users", ["user_id", "attributes"])
    attributes = pc.unique(users["attributes"].drop_null().combine_chunks().keys).to_pylist()
    attribute, key = _find(name, attributes), _find(name, list(work.settings.source.context))
    if not (attribute or key):
        hint = suggest(name, [*attributes, *work.settings.source.context])
        raise InputError(f"within: neither the customer table nor source.context has a column '{name}'. {hint}")
    customers = _places_in_table(users, attribute) if attribute else _PLACES.empty_table()
    if key:
        events = work.tables.read("interactions").where(is_used(work.settings.events))
        usual = jobs.usual_places(jobs.with_places(events, key)).toArrow().cast(_PLACES)
        others = usual.filter(encode(usual["user_id"], customers["user_id"].combine_chunks()) < 0)
        customers = pa.concat_tables([customers, others])
    column = _find(name, column_names(catalogue))
    sold, buyers = (_sold_in_table(catalogue, column), {}) if column else _sold_in_events(work, customers, key)
    people, served = identities(work), encode(customers["within"], pc.unique(sold["within"])) >= 0
    if not served.any():
        source = f"the item table's '{column}'" if column else "any purchase"
        raise InputError(
            f"within: no customer has a '{name}' that is also in {source}. Check how its values are written."
        )
    if without := len(people) - len(customers):
        log.info("%s customers have no '%s', so their lists may hold any item", f"{without:,}", name)
    if not served.all():
        log.warning("%s customers get no list, as their '%s' is not known to sell anything", (~served).sum(), name)
    pseudonyms = people["customer"].chunk(0).take(encode(customers["user_id"], people["user_id"].chunk(0)))
    customers = customers.set_column(0, "user_id", pseudonyms)
    return replace(scope, sold=sold, customers=customers, is_observed=not column, buyers=buyers)


def _find(name: str, choices: list[str]) -> str | None:
    return name if name in choices else next((one for one in choices if column_name(one) == column_name(name)), None)


def _places_in_table(users: pa.Table, attribute: str) -> pa.Table:
    places = pc.map_lookup(users["attributes"], attribute, "first")
    return pa.table({"user_id": users["user_id"], "within": places}).cast(_PLACES).drop_null()


def _sold_in_table(catalogue: pa.Table, column: str) -> pa.Table:
    """A cell names every place that sells its item, with `|` or `;` between them."""
    places = pc.split_pattern_regex(item_column(catalogue, column, "within"), r"\s*[|;]\s*")
    items = catalogue["item_id"].take(pc.list_parent_indices(places))
    return pa.table({"within": pc.list_flatten(places), "item_id": items}).cast(_SOLD).filter(pc.field("within") != "")


def _sold_in_events(work: Workspace, customers: pa.Table, key: str | None) -> tuple[pa.Table, dict[str, int]]:
    """What was bought in each place or, if the events do not say where, by its customers. Also by how many."""
    purchases = work.tables.read("interactions").where(is_target(encoded_events(work).types))
    with work.tables.staged(customers) as places:
        placed = jobs.with_places(purchases, key) if key else matching(purchases, places, "user_id")
        buyers = {row["within"]: row["n"] for row in jobs.buyers(placed).collect()}
        return jobs.items_sold(placed).toArrow().cast(_SOLD), buyers
