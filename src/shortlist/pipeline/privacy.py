"""Anonymous groups, the shareable table, and customers' histograms."""

import secrets
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.anonymity import TooFewCustomers, group_customers
from shortlist.errors import ShortlistError
from shortlist.pipeline.preparation import identities, item_profile, pseudonyms
from shortlist.pipeline.workspace import Workspace, log
from shortlist.schema import ANONYMISED
from shortlist.spark_jobs import anonymise
from shortlist.spark_jobs.histograms import customer_histograms, with_group_attributes
from shortlist.spark_jobs.portable import look_up


def write_anonymised(work: Workspace) -> dict[str, Any]:
    """Group the customers and write the shareable table. Returns its figures, or else why it was `skipped`."""
    lake, settings = work.lake, work.settings.privacy
    if not settings.anonymise:
        return _skip(work, "privacy.anonymise is off")
    floor = settings.min_customers or settings.k
    shareable = anonymise.at_busy_businesses(work.tables.read("interactions"), item_profile(work), floor)
    # Only those who appear in the table count towards a group, or the group would be smaller than it claims.
    appearing = shareable.select("user_id").distinct().toArrow()["user_id"].cast(pa.string())
    everyone = identities(work)
    people = everyone.filter(pc.is_in(everyone["user_id"], appearing.combine_chunks()))
    try:
        grouping = group_customers(_attributes(work, people["user_id"]), settings.k)
    except TooFewCustomers:
        return _skip(
            work, f"{people.num_rows} customers use businesses that have {floor} or more, and k is {settings.k}"
        )
    # The key is kept nowhere, so the masks join neither to the pseudonyms nor to another release.
    masks = pseudonyms(people["user_id"], secrets.token_bytes(32))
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
    masked = pa.table({"user_id": people["user_id"], "customer": masks, "group_id": grouping.group})
    with work.tables.staged("masks", masked) as staged:
        rows = anonymise.anonymise(shareable, staged, settings.amount_bins, work.settings.source.time_zone)
        work.tables.write("anonymised_transactions", rows, note=figures)
    lake.put("anonymous_groups", grouping.describe())
    lake.put("customer_groups", pa.table({"customer": people["customer"], "group_id": grouping.group}))
    log.info("Anonymised {customers:,} customers; the smallest group has {smallest_group:,}".format(**figures))
    return figures | {"rows_left_out": lake.rows("interactions") - lake.rows("anonymised_transactions")}


def recount(work: Workspace) -> dict[str, int]:
    """The smallest crowds in the table as written. A table that falls short is removed, so that none can share it."""
    if not work.lake.exists("anonymised_transactions"):
        return {}
    settings = work.settings.privacy
    fewest = anonymise.smallest_crowds(work.tables.read("anonymised_transactions")).collect()[0]
    counts = {"smallest_group": fewest["group"], "smallest_business": fewest["business"]}
    if fewest["group"] < settings.k or fewest["business"] < (settings.min_customers or settings.k):
        work.lake.drop(*ANONYMISED)
        raise ShortlistError(
            f"anonymised_transactions had a group of {fewest['group']} and a business with {fewest['business']} "
            f"customers, and k is {settings.k}. It has been removed: materialise it again."
        )
    return counts


def write_features(work: Workspace) -> None:
    tables, settings = work.tables, work.settings.features
    identities(work)
    local_time = anonymise.local_time(work.settings.source.time_zone).alias("timestamp")
    events = tables.read("interactions").select("user_id", "item_id", "amount", local_time)
    details = work.lake.get("catalogue", ["category", "postcode"])
    if known := [name for name in details.column_names if details[name].null_count < details.num_rows]:
        events = look_up(events, tables.read("catalogue").select("item_id", *known), "item_id")
    rows = work.lake.rows("interactions")
    features = customer_histograms(events, tables.read("identities"), rows, settings.by, settings.top_businesses)
    if work.lake.rows("anonymous_groups"):
        features = with_group_attributes(features, tables.read("customer_groups"), tables.read("anonymous_groups"))
    tables.write("customer_features", features)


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
