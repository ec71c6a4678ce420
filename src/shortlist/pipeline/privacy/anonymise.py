"""Anonymous groups, and the shareable table."""

import secrets
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.errors import ShortlistError
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.prepare.profile import item_profile, profiled_types
from shortlist.pipeline.privacy.k_anonymity import TooFewCustomers, group_customers
from shortlist.pipeline.workspace import Workspace, log
from shortlist.spark_jobs import anonymise
from shortlist.spark_jobs.event_types import is_target
from shortlist.spark_jobs.joins import counted, matching
from shortlist.storage.schema import ANONYMISED

_MASK_LETTERS = np.frombuffer(b"0123456789abcdefghjkmnpqrstvwxyz", np.uint8)
_MASK_LENGTH = 12  # Sail handles text of up to this length much faster


def write_anonymised(work: Workspace) -> dict[str, Any]:
    """Group the customers and write the shareable table. Returns its figures, or else why it was `skipped`."""
    lake, settings = work.lake, work.settings.privacy
    if not settings.anonymise:
        return _skip(work, "privacy.anonymise is off")
    floor = settings.min_customers or settings.k
    shareable, people = _at_busy_businesses(work, floor)
    try:
        grouping = group_customers(_attributes(work, people["user_id"]), settings.k)
    except TooFewCustomers:
        reason = f"it needs {settings.k} customers of items that have {floor} or more, and there are {people.num_rows}"
        return _skip(work, reason)
    figures = {
        "k": settings.k,
        "min_customers": floor,
        "customers": people.num_rows,
        "groups": len(grouping.sizes),
        "smallest_group": int(grouping.sizes.min()),
        "median_group": float(np.median(grouping.sizes)),
        "largest_group": int(grouping.sizes.max()),
        "information_loss": grouping.information_loss,
        "attributes_left_out": grouping.left_out,
    }
    masked = pa.table({"user_id": people["user_id"], "customer": _masks(people.num_rows), "group_id": grouping.group})
    with work.tables.staged(masked) as staged:
        rows = anonymise.anonymise(shareable, staged, settings.amount_bins, work.settings.source.time_zone)
        work.tables.write("anonymised_transactions", rows, note=figures)
    lake.put("anonymous_groups", grouping.description)
    lake.put("customer_groups", pa.table({"customer": people["customer"], "group_id": grouping.group}))
    sizes = "one group" if figures["groups"] == 1 else "{groups:,} groups of {smallest_group:,} or more"
    log.info(f"The shareable table has {{customers:,}} masked customers, in {sizes}".format(**figures))
    return figures | {"rows_left_out": lake.rows("interactions") - lake.rows("anonymised_transactions")}


def _at_busy_businesses(work: Workspace, floor: int) -> tuple[DataFrame, pa.Table]:
    """The target events that can be shared, and the identities of those who appear in them.

    A business with very few customers says who they are. Only those who appear count towards a group, or the group
    would be smaller than it claims.
    """
    events, people = work.tables.read("interactions"), identities(work)
    has_quiet, shared = pc.min(item_profile(work)["customers"]).as_py() < floor, people["events"]

    def per_person(rows: DataFrame) -> pa.ChunkedArray:
        counts = counted(rows, "user_id").toArrow()
        return counts["n"].take(pc.index_in(people["user_id"], counts["user_id"].cast(pa.string()))).fill_null(0)

    if types := profiled_types(work):
        shared = per_person(events := events.where(is_target(types)))
    if has_quiet:
        businesses, is_busy = work.tables.read("item_profile"), F.col("customers") >= floor
        quiet, busy = (businesses.where(side).select("item_id") for side in (~is_busy, is_busy))
        shared = pc.subtract(shared, per_person(matching(events, quiet, "item_id")))
        events = matching(events, busy, "item_id")
    return events, people.filter(pc.greater(shared, 0))


def _masks(count: int) -> pa.Array:
    """Distinct random names, which join neither to the pseudonyms nor to another release."""
    masks = pa.array([], pa.string())
    while missing := count - len(masks):
        letters = _MASK_LETTERS[np.frombuffer(secrets.token_bytes(missing * _MASK_LENGTH), np.uint8) % 32]
        letters[::_MASK_LENGTH] = ord("c")  # or a spreadsheet could take one for a number
        drawn = pa.Array.from_buffers(pa.binary(_MASK_LENGTH), missing, [None, pa.py_buffer(letters)])
        masks = pc.unique(pa.concat_arrays([masks, drawn.cast(pa.string())]))
    return masks


def recount(work: Workspace) -> dict[str, int]:
    """Check the customers of each group and business as written, and remove a table that has too few in any."""
    if not work.lake.exists("anonymised_transactions"):
        return {}
    settings, rows, checked = work.settings.privacy, work.tables.read("anonymised_transactions"), {}
    minimums = {"groups": ("group_id", settings.k), "businesses": ("item_id", settings.min_customers or settings.k)}
    for name, (key, wanted) in minimums.items():
        least = anonymise.least_crowds(rows, key, wanted).toArrow()
        checked[name], doubtful = least.num_rows, least.filter(pc.field("n") < wanted).select([key])
        if not doubtful.num_rows:
            continue
        with work.tables.staged(doubtful) as staged:
            fewest = anonymise.smallest_crowd(matching(rows, staged, key), key).collect()[0][0]
        if fewest < wanted:
            work.lake.drop(*ANONYMISED)
            raise ShortlistError(
                f"One of the {name} in anonymised_transactions had {fewest} customers and needs {wanted} "
                f"(k is {settings.k}). The table has been removed: materialise it again."
            )
    return checked


def _skip(work: Workspace, reason: str) -> dict[str, Any]:
    work.lake.drop(*ANONYMISED)
    log.info("No shareable table and no attribute features: %s", reason)
    return {"skipped": reason}


def _attributes(work: Workspace, user_ids: pa.ChunkedArray) -> pa.Table:
    """A row for each id, and a column for each attribute in the customer table."""
    users = work.lake.get("users", ["user_id", "attributes"])
    maps = users["attributes"].combine_chunks()
    rows = pc.index_in(user_ids, users["user_id"].combine_chunks())
    names = sorted(pc.unique(maps.keys).to_pylist())
    nothing = pa.table({"": pa.nulls(len(user_ids), pa.string())}).select([])
    return pa.table({name: pc.map_lookup(maps, name, "first").take(rows) for name in names}) if names else nothing
