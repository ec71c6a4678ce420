"""Finds new files that belong to another data set than the loaded ones."""

import re

from pyspark.sql import DataFrame

from shortlist.pipeline.ingest.ledger import Ledger, Load, batches
from shortlist.spark_jobs import clean
from shortlist.spark_jobs.repeats import among


def with_unknown_ids(raw: DataFrame, known: DataFrame, ledger: Ledger, loads: list[Load]) -> set[int]:
    """The batches of `loads` that share no customer and no item with the `known` rows."""
    unknown = batches(load for load in loads if not _has_accepted_spellings(ledger, load))
    for key in ("item_id", "user_id"):
        if unknown:
            unknown -= {row["batch"] for row in clean.familiar_batches(raw.where(among(unknown)), known, key).collect()}
    return unknown


def _has_accepted_spellings(ledger: Ledger, load: Load) -> bool:
    """Whether the file was held for respelling known ids, and the user has said that they are right."""
    retried = load.details.retries
    return load.details.insisted and retried is not None and ledger[retried].details.respelt


def column_mismatch(load: Load, reference: Load) -> str:
    """How a file's kinds of value conflict with the reference's, if they do. A file with no values fits any."""
    mine, theirs = _values(load), _values(reference)
    items = {re.sub(r"[\W_]", "", each.details.mapping["item"]).lower() for each in (load, reference)}
    opposite = {frozenset(values - {"times"}) for values in (mine, theirs)} == {
        frozenset({"ratings"}),
        frozenset({"amounts"}),
    }
    has_types = any("event_type" in each.details.mapping for each in (load, reference))
    if opposite or (mine and theirs and mine != theirs and len(items) > 1 and not has_types):
        return f"It has {_columns(load)}, and {reference.file} has {_columns(reference)}."
    return ""


def _values(load: Load) -> set[str]:
    names = {"rating": "ratings", "amount": "amounts", "quantity": "amounts", "price": "amounts", "time": "times"}
    return {name for role, name in names.items() if role in load.details.mapping}


def _columns(load: Load) -> str:
    return f"{' and '.join(sorted(_values(load)))} by '{load.details.mapping['item']}'"
