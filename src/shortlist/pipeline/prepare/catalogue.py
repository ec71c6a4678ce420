"""From `interactions` to what models learn from: the catalogue and pseudonyms."""

import hmac
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from shortlist.config.settings import ABOUT_LOADING
from shortlist.errors import InputError
from shortlist.evaluation import SplitSpec
from shortlist.pipeline.ingest.inbox import InputFile
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.publish.rules import rules_digest
from shortlist.pipeline.workspace import Workspace, digest
from shortlist.spark_jobs import describe
from shortlist.storage.schema import ITEM_DETAILS

_PSEUDONYM_DIGITS = 23


def require_interactions(work: Workspace) -> None:
    if not work.lake.rows("interactions"):
        if turned_away := Ledger.open(work.lake).having("refused", "held"):
            raise InputError("\n".join(load.reason for load in turned_away[-5:]))
        raise InputError(f"There are no interactions yet. Name a file, or put one in {work.home.inbox}.")


def write_catalogue(work: Workspace) -> None:
    loaded = Ledger.open(work.lake).having("loaded")
    carried = [detail for detail in ITEM_DETAILS if any(detail in load.details.mapping for load in loaded)]
    tables = work.tables
    tables.write("catalogue", describe.catalogue(tables.read("interactions"), tables.read("items"), carried))


def pseudonyms(ids: pa.Array | pa.ChunkedArray, secret: bytes) -> pa.Array:
    """A keyed hash of each id. The letter keeps a spreadsheet from taking one for a number."""
    keyed = hmac.new(secret, digestmod="sha256")

    def pseudonym(text: str) -> str:
        hashed = keyed.copy()  # quicker than keying it again
        hashed.update(text.encode())
        return f"c{hashed.hexdigest()[:_PSEUDONYM_DIGITS]}"

    return pa.array(map(pseudonym, ids.to_pylist()), pa.string(), size=len(ids))


def write_identities(work: Workspace) -> None:
    """The distinct ids come to the driver, so that the secret is in no query plan and on no executor."""
    require_interactions(work)
    found = describe.customers(work.tables.read("interactions"), work.tables.read("users")).toArrow()
    ids = found["user_id"].cast(pa.string())
    table = pa.table({"user_id": ids, "customer": pseudonyms(ids, work.home.secret()), "events": found["events"]})
    work.lake.put("identities", table.sort_by("customer"), note=_identities_note(work))


def identities(work: Workspace) -> pa.Table:
    """Every customer, with or without events, in the order of their pseudonyms."""
    if work.lake.note("identities") != (note := _identities_note(work)):
        write_identities(work)
    return work.keep(
        "identities", digest(note), lambda: work.lake.get("identities").sort_by("customer").combine_chunks()
    )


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
        InputFile(Path(split_file), named=True).sha256() if split_file else None,
        rules_digest(settings.rules, work.base),
        _secret_mark(work),
        version("shortlist"),
    )
