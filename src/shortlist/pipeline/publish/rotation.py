"""Rotation: the table `shown`, and the items that it keeps off each customer's list."""

from datetime import date, timedelta
from math import ceil

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from shortlist.errors import InputError
from shortlist.models.policy import DAY
from shortlist.pipeline.prepare.identities import pseudonyms
from shortlist.pipeline.publish.rules import today
from shortlist.pipeline.publish.scope import scope_for
from shortlist.pipeline.workspace import Workspace
from shortlist.spark_jobs.event_types import is_used
from shortlist.spark_jobs.rotation import with_days_added, without_responses

MOST_RESTING = 20_000_000
"""The resting pairs are part of the rules, which the driver, every task and the saved model hold."""


def record_shown(work: Workspace) -> None:
    """Count the days of the live lists, up to today. Repeating it changes nothing, so it may precede a failure."""
    if not ((rotation := work.settings.rules.rotation) and (live := work.live_publication())):
        return
    tables, table, end = work.tables, work.table("shown"), today(work)
    published = live.details.get("today") or live.published.date().isoformat()
    start = date.fromisoformat(max(published, work.lake.note(table).get("day", "")))
    lists, shown = tables.read(work.table("recommendations")), None
    if rotation.places:
        lists = lists.where(F.col("rank") <= rotation.places)
    if work.lake.exists(table):
        shown = tables.read(table).where(F.col("last_day") > F.lit(end - timedelta(rotation.rest_days)))
    used = tables.read("encoded_events").where(is_used(work.settings.events))  # an impression is no response
    used = used.withColumn("timestamp", F.from_utc_timestamp("timestamp", work.settings.automation.timezone))
    events = used, tables.read("identities"), tables.read("item_codes")
    rows = without_responses(with_days_added(shown, lists, start, end), *events)
    tables.write(table, rows, note={"day": max(start, end).isoformat()})


def resting_pairs(work: Workspace) -> pa.Table | None:
    """The `user_id` (a pseudonym) and `item_id` of each pair that rests today, and the time `since` which it has."""
    if not (rotation := work.settings.rules.rotation):
        return None
    lists_each = scope.lists_each if work.settings.per and (scope := scope_for(work)) else 1
    places = min(rotation.places or work.settings.top, work.settings.top) * lists_each
    if (most := work.lake.rows("identities") * places * ceil(rotation.rest_days / rotation.after_days)) > MOST_RESTING:
        raise InputError(
            f"rules.rotation could rest {most:,} pairs of a customer and an item at once, and the limit is "
            f"{MOST_RESTING:,}. Lower its places or rest_days, or raise its after_days."
        )
    if not work.lake.exists(table := work.table("shown")):
        return None
    released = today(work) - timedelta(rotation.rest_days)
    is_resting = (pc.field("days") >= rotation.after_days) & (pc.field("last_day") > released)
    rows = work.lake.dataset(table).to_table(columns=["user_id", "item_id", "last_day"], filter=is_resting)
    users = rows["user_id"].cast(pa.string()).combine_chunks().dictionary_encode()
    pairs = {
        "user_id": pseudonyms(users.dictionary, work.home.secret()).take(users.indices),
        "item_id": rows["item_id"].cast(pa.string()),
        "since": pc.multiply(rows["last_day"].cast(pa.int32()).cast(pa.int64()), DAY),
    }
    return pa.table(pairs).sort_by([("user_id", "ascending"), ("item_id", "ascending")])  # for a steady fingerprint
