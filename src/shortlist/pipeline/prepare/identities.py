"""The `identities` table: each customer's real id, pseudonym and code."""

import hmac
from typing import Any
from uuid import uuid4

import pyarrow as pa

from shortlist.errors import InputError
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.prepare.dictionaries import updated_dictionary
from shortlist.pipeline.workspace import Workspace, digest
from shortlist.spark_jobs import describe
from shortlist.spark_jobs.repeats import among

_PSEUDONYM_DIGITS = 23
_SCHEMA = pa.schema({"user_id": pa.string(), "customer": pa.string(), "events": pa.int64(), "code": pa.int32()})


def require_interactions(work: Workspace) -> None:
    if not work.lake.rows("interactions"):
        if turned_away := Ledger.open(work.lake).having("refused", "held"):
            raise InputError("\n".join(load.reason for load in turned_away[-5:]))
        raise InputError(f"There are no interactions yet. Name a file, or put one in {work.home.inbox}.")


def pseudonyms(ids: pa.Array | pa.ChunkedArray, secret: bytes) -> pa.Array:
    """A keyed hash of each id. The letter keeps a spreadsheet from taking one for a number."""
    keyed = hmac.new(secret, digestmod="sha256")

    def pseudonym(text: str) -> str:
        hashed = keyed.copy()  # quicker than keying it again
        hashed.update(text.encode())
        return f"c{hashed.hexdigest()[:_PSEUDONYM_DIGITS]}"

    return pa.array(map(pseudonym, ids.to_pylist()), pa.string(), size=len(ids))


def secret_fingerprint(work: Workspace) -> str:
    """A value that changes with the secret, and does not give it away."""
    return pseudonyms(pa.array([""]), work.home.secret())[0].as_py()


def identities(work: Workspace) -> pa.Table:
    """Every customer, with or without events, in the order of their pseudonyms."""
    note = write_identities(work)
    return work.keep(
        "identities", digest(note), lambda: work.lake.get("identities").sort_by("customer").combine_chunks()
    )


def write_identities(work: Workspace) -> dict[str, Any]:
    """Bring the table up to date, and return its note.

    A customer keeps their code while the note's `dictionary` stays the same, and no code is used twice.
    """
    lake = work.lake
    inputs = {table: lake.version(table) for table in ("interactions", "users")} | {"secret": secret_fingerprint(work)}
    note = lake.note("identities")
    if "dictionary" in note and inputs.items() <= note.items():
        return note
    require_interactions(work)
    if "dictionary" in note and note["secret"] == inputs["secret"]:
        known, changes = lake.get("identities"), lake.changes("interactions", note["interactions"])
    else:
        known, changes, note = _SCHEMA.empty_table(), None, {"dictionary": uuid4().hex, "next_code": 0}
    added, events = changes.added if changes else None, work.tables.read("interactions")
    counts = describe.customers(events if added is None else events.where(among(added)), work.tables.read("users"))

    def with_pseudonyms(new: pa.Table) -> pa.Table:
        """Hashed on the driver, so that the secret is in no query plan and on no executor."""
        return new.append_column("customer", pseudonyms(new["user_id"], work.home.secret())).sort_by("customer")

    table, next_code = updated_dictionary(
        known, counts.toArrow(), note["next_code"], with_pseudonyms, adding=added is not None
    )
    note = note | inputs | {"next_code": next_code}
    lake.put("identities", table.sort_by("customer"), note=note)
    return note
