"""The tables of the lake: their names, their zone and, where it is fixed, their columns."""

import re

import pyarrow as pa

MOMENT = pa.timestamp("us", "UTC")

RESTRICTED = ("raw_interactions", "quarantine", "interactions", "ledger", "users", "identities", "recommendations")
"""Tables that can hold real customer ids or attributes."""
ANONYMISED = ("customer_groups", "anonymous_groups", "anonymised_transactions")
DERIVED_FROM_CUSTOMERS = (
    "identities",
    *ANONYMISED,
    "customer_features",
    "splits",
    "catalogue",
    "profile",
    "item_profile",
)
"""Tables that a run makes afresh from the customers' rows."""
PUBLISHED = ("similar_items", "fallback_recommendations", "recommendations")
"""The tables of a publication, in the order in which they are written."""
APPENDED = ("raw_interactions", "interactions", "quarantine")
"""Tables that gain files with each load. Every other is replaced whole."""
TABLES = tuple(
    dict.fromkeys((*RESTRICTED, *DERIVED_FROM_CUSTOMERS, "items", "leaderboard", *PUBLISHED, "publications"))
)

EVENT_VALUES = ("user_id", "item_id", "rating", "amount", "timestamp")
ITEM_DETAILS = ("title", "category", "postcode")

EVENT_FIELDS = {
    "user_id": pa.string(),
    "item_id": pa.string(),
    "rating": pa.float64(),
    "amount": pa.float64(),
    "timestamp": MOMENT,
    "event_id": pa.string(),
    **dict.fromkeys(ITEM_DETAILS, pa.string()),
}
INTERACTIONS = pa.schema({**EVENT_FIELDS, "batch": pa.int64(), "row": pa.int64()})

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
