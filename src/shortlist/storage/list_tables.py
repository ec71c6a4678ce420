"""The tables that each list has. A named list's have its name after theirs, as in `recommendations_email`."""

from shortlist.config.list_names import DEFAULT_LIST, suffixed
from shortlist.storage.schema import PUBLISHED, RESTRICTED

LIST_TABLES = ("leaderboard", "fallback_recommendations", "recommendations", "shown")


def kind_of(table: str) -> str:
    """A table's name without that of its list."""
    return next((kind for kind in LIST_TABLES if table.startswith(f"{kind}_")), table)


def list_of(table: str) -> str:
    return table.removeprefix(kind_of(table))[1:] or DEFAULT_LIST


def is_restricted(table: str) -> bool:
    return kind_of(table) in RESTRICTED


def published_tables(list_name: str) -> list[str]:
    """The tables of one list's publications. Similar items are the top-level list's alone."""
    return [suffixed(kind, list_name) for kind in PUBLISHED if kind in LIST_TABLES or list_name == DEFAULT_LIST]
