"""A few rows of a home's tables, for the commands that must answer at once."""

from typing import Any

from shortlist.api.tables import open_lake, table_name
from shortlist.storage.home import PathLike
from shortlist.storage.lake import sql_text
from shortlist.storage.schema import as_stored

type Rows = list[dict[str, Any]]


def published_list(user: str, home: PathLike | None = None, list_name: str | None = None) -> Rows:
    """A customer's published list, best first."""
    query = f"SELECT * FROM rows WHERE user_id = {sql_text(user)} ORDER BY rank"
    return _select(home, table_name("recommendations", list_name), query)


def similar_to(item: str, home: PathLike | None = None) -> Rows:
    return _select(home, "similar_items", f"SELECT * FROM rows WHERE item_id = {sql_text(item)} ORDER BY rank")


def fallback_list(home: PathLike | None = None, list_name: str | None = None) -> Rows:
    """The list for someone of whom nothing is known, not even their store or country."""
    rows = _select(home, table_name("fallback_recommendations", list_name), "SELECT * FROM rows ORDER BY rank")
    return [{name: value for name, value in row.items() if name != "within"} for row in rows if not row.get("within")]


def history(user: str, latest: int, home: PathLike | None = None) -> Rows:
    """A customer's latest events, each with its `title`, its `date` and the number of all their `events`."""
    events = _select(
        home,
        "interactions",
        # Arrow would import pandas to read the time itself.
        "SELECT * EXCLUDE (timestamp), CAST(rows.timestamp AS DATE) AS date, count(*) OVER () AS events FROM rows "
        f"WHERE user_id = {sql_text(user)} ORDER BY rows.timestamp DESC NULLS LAST, batch DESC, rows.row DESC "
        f"LIMIT {latest:d}",
    )
    titles = {}
    if events and (lake := open_lake(home, "interactions")).exists("catalogue"):
        items = ", ".join(sql_text(event["item_id"]) for event in events)
        known = lake.select("catalogue", f"SELECT item_id, title FROM rows WHERE item_id IN ({items})")
        titles = {row["item_id"]: row["title"] for row in known}
    return [event | {"title": titles.get(event["item_id"])} for event in events]


def customer_like(typed: str, home: PathLike | None = None, list_name: str | None = None) -> str | None:
    """A customer whose id differs from what was typed only in its case, or by a `.0`."""
    alike = f"lower(user_id) = lower({sql_text(as_stored(typed))})"
    query = f"SELECT min(user_id) AS id FROM rows WHERE rank = 1 AND {alike}"
    return _select(home, table_name("recommendations", list_name), query)[0]["id"]


def items_like(typed: str, most: int, home: PathLike | None = None) -> Rows:
    """The `item_id` and `title` of some items in which the text occurs."""
    text = f"lower({sql_text(as_stored(typed))})"
    found = f"strpos(lower(item_id), {text}) > 0 OR strpos(lower(title), {text}) > 0"
    query = f"SELECT item_id, title FROM rows WHERE {found} ORDER BY length(coalesce(title, item_id)) LIMIT {most:d}"
    lake = open_lake(home, "similar_items")
    return lake.select("catalogue", query) if lake.exists("catalogue") else []


def first_customer(home: PathLike | None = None, list_name: str | None = None) -> str | None:
    """The first customer, in text order, who has a list."""
    query = "SELECT min(user_id) AS first FROM rows WHERE rank = 1"
    return _select(home, table_name("recommendations", list_name), query)[0]["first"]


def live_lists(home: PathLike | None = None) -> Rows:
    """Each published `list`, with its `model` and its `table`, in the order of their names."""
    rows = _select(home, "publications", "SELECT rows.list, model FROM rows WHERE status = 'live' ORDER BY rows.list")
    return [row | {"table": table_name("recommendations", row["list"])} for row in rows]


def _select(home: PathLike | None, table: str, query: str) -> Rows:
    return open_lake(home, table).select(table, query)
