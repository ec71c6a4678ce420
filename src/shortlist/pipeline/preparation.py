"""From `interactions` to what models learn from: the profile, the catalogue and pseudonyms."""

import hmac
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from shortlist.config.settings import ABOUT_LOADING
from shortlist.errors import InputError
from shortlist.evaluation import SplitSpec
from shortlist.pipeline.arrivals import Arrival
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
