"""From `interactions` to what models learn from: the profile, the catalogue, pseudonyms and splits."""

import hmac
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from shortlist.anonymity import traits
from shortlist.config.settings import ABOUT_LOADING
from shortlist.errors import InputError
from shortlist.evaluation import PART_NAMES, SplitSpec
from shortlist.models.events import Events, encode, sorted_ids
from shortlist.pipeline.arrivals import Arrival
from shortlist.pipeline.benches import cut
from shortlist.pipeline.ledger import Ledger
from shortlist.pipeline.passes import passes, write_in_passes
from shortlist.pipeline.rules import rules_digest
from shortlist.pipeline.workspace import Workspace, digest, log
from shortlist.schema import ITEM_DETAILS
from shortlist.spark_jobs import describe

_PSEUDONYM_DIGITS = 23


def require_interactions(work: Workspace) -> None:
    if not work.lake.rows("interactions"):
        if turned_away := Ledger.open(work.lake).having("refused", "held"):
            raise InputError("\n".join(load.reason for load in turned_away[-5:]))
        raise InputError(f"There are no interactions yet. Name a file, or put one in {work.home.inbox}.")


def write_profile(work: Workspace) -> dict[str, Any]:
    require_interactions(work)
    work.tables.write("profile", describe.profile(work.tables.read("interactions"), item_profile(work)))
    profile = work.lake.get("profile").to_pylist()[0]
    log.info("{rows:,} interactions, {users:,} users, {items:,} items, {sparsity:.2%} sparse".format(**profile))
    return profile


def item_profile(work: Workspace) -> DataFrame:
    """Counting distinct pairs is the dearest scan of a run, so it is stored for all that need it."""
    if work.lake.note("item_profile") != (note := {"interactions": work.lake.version("interactions")}):
        events, shares = work.tables.read("interactions"), passes(work, work.lake.rows("interactions"), "item_id")
        write_in_passes(work, "item_profile", [describe.item_profile(events.where(share)) for share in shares], note)
    return work.tables.read("item_profile")


def write_catalogue(work: Workspace) -> None:
    loaded = Ledger.open(work.lake).having("loaded")
    carried = [detail for detail in ITEM_DETAILS if any(detail in load.details.mapping for load in loaded)]
    tables = work.tables
    tables.write("catalogue", describe.catalogue(tables.read("interactions"), tables.read("items"), carried))


def pseudonyms(ids: pa.Array | pa.ChunkedArray, secret: bytes) -> pa.Array:
    """A keyed hash of each id. The letter keeps a spreadsheet from taking one for a number."""
    hashes = (hmac.digest(secret, text.encode(), "sha256").hex() for text in ids.to_pylist())
    return pa.array([f"c{text[:_PSEUDONYM_DIGITS]}" for text in hashes], pa.string())


def write_identities(work: Workspace) -> None:
    """The distinct ids come to the driver, so that the secret is in no query plan and on no executor."""
    require_interactions(work)
    found = describe.customers(work.tables.read("interactions"), work.tables.read("users")).toArrow()
    ids = found["user_id"].cast(pa.string())
    table = pa.table({"user_id": ids, "customer": pseudonyms(ids, work.home.secret()), "events": found["events"]})
    work.lake.put("identities", table.sort_by("customer"), note=_identities_note(work))


def identities(work: Workspace) -> pa.Table:
    """Every customer, with or without events, in the order of their pseudonyms."""
    if work.lake.note("identities") != _identities_note(work):
        write_identities(work)
    return work.lake.get("identities").sort_by("customer").combine_chunks()


def _identities_note(work: Workspace) -> dict[str, Any]:
    versions = {table: work.lake.version(table) for table in ("interactions", "users")}
    return versions | {"secret": _secret_mark(work)}


def _secret_mark(work: Workspace) -> str:
    """Changes with the secret, and does not give it away."""
    return pseudonyms(pa.array([""]), work.home.secret())[0].as_py()


def read_events(work: Workspace) -> Events:
    """All the events under real ids, with users coded in the order of their pseudonyms."""
    table, everyone = _in_order_of_arrival(work), identities(work)["user_id"].chunk(0)
    active = everyone.filter(encode(everyone, sorted_ids(table["user_id"])) >= 0)
    return Events.from_arrow(table, user_ids=active, catalogue=_catalogue(work))


def pseudonymous(work: Workspace, events: Events) -> Events:
    """Events as models may see them: pseudonyms for ids, and attributes only as shares within anonymous groups."""
    people = identities(work)
    customers = people["customer"].chunk(0).take(encode(events.user_ids, people["user_id"].chunk(0)))
    return _with_traits(work, replace(events, user_ids=customers))


def write_splits(work: Workspace) -> dict[str, Any]:
    """Hold data out, and store every event under its pseudonym with the part that it is in."""
    lake = work.lake
    work.drop("splits", "bench", "everything")
    events = read_events(work)
    spec, folds = cut(events, work.settings)  # by the real ids, so that the parts do not depend on the secret
    events = pseudonymous(work, events)
    table = events.to_arrow().rename_columns({"user_id": "customer"})
    table = table.append_column("position", pa.array(np.arange(len(events))))
    for fold, parts in enumerate(folds):
        table = table.append_column(_part_column(fold), pa.DictionaryArray.from_arrays(parts, pa.array(PART_NAMES)))
    counts = dict(zip(PART_NAMES, np.bincount(folds[0], minlength=len(PART_NAMES)).tolist(), strict=True))
    note = {"split": str(spec), "folds": len(folds), "interactions": lake.version("interactions"), **counts}
    note["recipe"] = recipe(work)
    lake.put("splits", table, note=note)
    work.keep("splits", lake.version("splits"), lambda: (events, folds))
    log.info("Split by {split}: {train:,} to train on, {validation:,} to validate, {test:,} to test".format(**note))
    return note


def read_splits(work: Workspace) -> tuple[Events, list[np.ndarray]]:
    """The pseudonymous events and their folds."""
    if not work.lake.exists("splits"):
        raise InputError("There are no splits yet. Materialise `splits` first, or use `shortlist run`.")

    def read() -> tuple[Events, list[np.ndarray]]:
        parts = [_part_column(fold) for fold in range(work.lake.note("splits")["folds"])]
        table = work.lake.dataset("splits", as_dictionary=["customer", "item_id", *parts]).to_table()
        table = table.rename_columns({"customer": "user_id"})
        table = _ordered(table, table["position"].to_numpy())
        folds = [encode(table[name], pa.array(PART_NAMES)).astype(np.int8) for name in parts]
        return _with_traits(work, Events.from_arrow(table, catalogue=_catalogue(work))), folds

    return work.keep("splits", work.lake.version("splits"), read)


def recipe(work: Workspace, *, ratings: bool = False) -> str:
    """A digest of all that decides the lists, or the `ratings`. While it stands, there is nothing to retrain."""
    settings = work.settings
    loads = [load for load in Ledger.open(work.lake).loads if load.status == "loaded" and load.kept]
    unrelated = {*ABOUT_LOADING, "automation", "engine", "services"}
    unrelated |= {"models", "split", "top", "features"} if ratings else {"rating_models"}
    split_file = SplitSpec.parse(settings.split).file if settings.split and not ratings else None
    return digest(
        [(load.batch, load.kept) for load in loads],
        settings.model_dump(exclude=unrelated),
        Arrival(Path(split_file), named=True).sha256() if split_file else None,
        rules_digest(settings.rules, work.base),
        _secret_mark(work),
        version("shortlist"),
    )


def _part_column(fold: int) -> str:
    return f"part_{fold + 1}" if fold else "part"


def _with_traits(work: Workspace, events: Events) -> Events:
    if not work.lake.rows("anonymous_groups"):
        return events
    members = work.lake.get("customer_groups")
    groups = np.append(members["group_id"].to_numpy(), -1)[
        encode(events.user_ids, members["customer"].combine_chunks())
    ]
    return replace(events, traits=traits(work.lake.get("anonymous_groups"), groups))


def _catalogue(work: Workspace) -> pa.Table | None:
    return work.lake.get("catalogue") if work.lake.rows("catalogue") else None


def _in_order_of_arrival(work: Workspace) -> pa.Table:
    """Engines write rows in any order, and the order decides between two ratings with the same time."""
    columns = Ledger.open(work.lake).event_columns()
    dataset = work.lake.dataset("interactions", as_dictionary=["user_id", "item_id"])
    table = dataset.to_table(columns=[*columns, "batch", "row"])
    return _ordered(table.select(columns), table["batch"].to_numpy() << 40 | table["row"].to_numpy())


def _ordered(table: pa.Table, key: np.ndarray) -> pa.Table:
    if (key[1:] >= key[:-1]).all():
        return table
    # A stable sort merges runs that are in order already, as the rows of each file mostly are.
    return table.unify_dictionaries().take(np.argsort(key, kind="stable"))
