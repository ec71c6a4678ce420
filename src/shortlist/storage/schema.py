"""The tables of the lake: their names, their zone and, where it is fixed, their columns."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

MOMENT = pa.timestamp("us", "UTC")

RESTRICTED = (
    "raw_interactions",
    "quarantine",
    "interactions",
    "ledger",
    "users",
    "identities",
    "encoded_events",
    "recommendations",
    "shown",
)
"""Tables that can hold real customer ids or attributes, and `encoded_events`, whose row numbers can rank the ids."""
ANONYMISED = ("customer_groups", "anonymous_groups", "anonymised_transactions")
DERIVED_FROM_CUSTOMERS = (
    "identities",
    "encoded_events",
    "item_codes",
    *ANONYMISED,
    "customer_features",
    "splits",
    "catalogue",
    "profile",
    "item_profile",
)
"""Tables that a run can make again from the customers' rows."""
PUBLISHED = ("similar_items", "fallback_recommendations", "recommendations")
"""The tables of a publication, in the order in which they are written."""
APPENDED = ("raw_interactions", "interactions", "quarantine", "encoded_events")
"""Tables that gain files with each load. Every other is replaced whole."""
TABLES = tuple(
    dict.fromkeys((*RESTRICTED, *DERIVED_FROM_CUSTOMERS, "items", "leaderboard", *PUBLISHED, "publications"))
)

NO_TIME = np.iinfo(np.int64).min
"""The time of an event that has none, among others that do. It sorts first."""


@dataclass(frozen=True)
class EventColumn:
    """A value that an event may have besides its two ids."""

    name: str
    """In tables and frames."""
    type: pa.DataType
    key: str
    """In `Events.columns`."""
    gap: np.ndarray
    """What stands for a missing value in memory. Its dtype is that of the column there."""
    restricted: bool = False
    """Whether it is dropped when the events are put under pseudonyms."""


EVENT_COLUMNS = (
    EventColumn("rating", pa.float64(), "rating", np.array(np.nan, np.float32)),
    EventColumn("amount", pa.float64(), "amount", np.array(np.nan)),
    EventColumn("timestamp", MOMENT, "time", np.array(NO_TIME)),
    EventColumn("event_type", pa.string(), "type", np.array(-1, np.int16)),
    EventColumn("order_id", pa.string(), "order", np.array(-1, np.int32)),
    EventColumn("context", pa.string(), "context", np.array("", "T"), restricted=True),
)
"""A column that is declared here, and that a reader fills, reaches `Events`. Text has the gap `np.array("", "T")`."""
EVENT_VALUES = ("user_id", "item_id", *(column.name for column in EVENT_COLUMNS))
ITEM_DETAILS = ("title", "category", "postcode")

EVENT_FIELDS = {
    "user_id": pa.string(),
    "item_id": pa.string(),
    **{column.name: column.type for column in EVENT_COLUMNS},
    "event_id": pa.string(),
    **dict.fromkeys(ITEM_DETAILS, pa.string()),
}
INTERACTIONS = pa.schema({**EVENT_FIELDS, "batch": pa.int64(), "row": pa.int64()})
ENCODED_EVENTS = pa.schema(
    {
        **dict.fromkeys(("user", "item"), pa.int32()),
        **{column.name: column.type for column in EVENT_COLUMNS},
        "order_id": pa.int64(),  # a hash
        **dict.fromkeys(("batch", "row"), pa.int64()),
        "bucket": pa.int32(),
    }
)
PREFIX_DIGITS = 4
"""How many of a pseudonym's leading hexadecimal digits decide its bucket."""
PREFIXES = 16**PREFIX_DIGITS

QUARANTINE = pa.schema(
    {
        "file": pa.string(),
        "line": pa.int64(),
        "reason": pa.string(),
        "raw": pa.string(),
        "user_id": pa.string(),
        "batch": pa.int64(),
    }
)


def as_stored(typed_id: str) -> str:
    """An id as the readers would have taken it from a column of numbers."""
    return re.sub(r"^(\d+)\.0$", r"\1", typed_id.strip())
