"""Users' files and frames, as Arrow data with known columns."""

from shortlist.readers.attributes import ITEM_SCHEMA, USER_SCHEMA, AttributeFile, read_items, read_users
from shortlist.readers.events import EVENT_SCHEMA, EventFile, column_names, has_event_values, open_events, read_pairs
from shortlist.readers.files import find_files
from shortlist.readers.frames import Frame, frame_to_events, frame_with_orders
from shortlist.readers.rule_files import read_exclusions, read_item_ids

__all__ = [
    "EVENT_SCHEMA",
    "ITEM_SCHEMA",
    "USER_SCHEMA",
    "AttributeFile",
    "EventFile",
    "Frame",
    "column_names",
    "find_files",
    "frame_to_events",
    "frame_with_orders",
    "has_event_values",
    "open_events",
    "read_exclusions",
    "read_item_ids",
    "read_items",
    "read_pairs",
    "read_users",
]
