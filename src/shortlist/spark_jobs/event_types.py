"""Conditions on the type of an event, and the types that some rows have."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shortlist.config.events import UNTYPED, USUAL_TYPES, EventSettings, Roles

_USUAL_TARGETS = [name for name, usual in USUAL_TYPES.items() if usual.role == "target"]


def is_target(roles: Roles) -> Column:
    """Whether an event is a target, such as a purchase, and not a signal."""
    others = [name for name, role in roles.items() if role != "target"]
    return F.col("event_type").isNull() | ~F.col("event_type").isin(others) if others else F.lit(True)


def is_used(settings: EventSettings) -> Column:
    """Whether an event is of any type but an ignored one."""
    ignored = [name for name in {*USUAL_TYPES, *settings.named} if settings.role_of(name) == "ignore"]
    return F.col("event_type").isNull() | ~F.col("event_type").isin(sorted(ignored)) if ignored else F.lit(True)


def telling_type() -> Column:
    """The type, unless it is one that a file without types leaves unsaid, as it does for a purchase."""
    return F.when(~F.col("event_type").isin(_USUAL_TARGETS), F.col("event_type"))


def distinct_types(rows: DataFrame, *keys: str) -> DataFrame:
    """Each `event_type` that occurs, for each of any `keys`."""
    return rows.select(*keys, F.coalesce("event_type", F.lit(UNTYPED)).alias("event_type")).distinct()
