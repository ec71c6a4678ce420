"""Finds the files that have a type of event with no role."""

from collections import defaultdict

from pyspark.sql import DataFrame

from shortlist.config.events import EventSettings, advice_on
from shortlist.expectations.suites import FileFault
from shortlist.spark_jobs.event_types import distinct_types


def unknown_types(good_rows: DataFrame, settings: EventSettings) -> dict[int, FileFault]:
    """The fault of each such batch."""
    types = defaultdict(list)
    for row in distinct_types(good_rows, "batch").collect():
        types[row["batch"]].append(row["event_type"])
    return {
        batch: FileFault(
            suite="schema",
            name="event_type",
            description="Every type of event must be a usual one, or be named under [events].",
            message="it has a type of event that is not known",
            advice=advice_on(unknown),
        )
        for batch, names in types.items()
        if (unknown := settings.unknown(names))
    }
