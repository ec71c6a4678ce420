"""A few rows of a home's tables, for the commands that must answer at once."""

from typing import Any

from shortlist.api.tables import open_lake
from shortlist.storage.home import PathLike
from shortlist.storage.lake import sql_text
from shortlist.storage.schema import as_stored

type Rows = list[dict[str, Any]]


def published_list(user: str, home: PathLike | None = None) -> Rows:
    """A customer's published list, best first."""
    return _select(home, "recommendations", f"SELECT * FROM rows WHERE user_id = {sql_text(user)} ORDER BY rank")


def similar_to(item: str, home: PathLike | None = None) -> Rows:
    return _select(home, "similar_items", f"SELECT * FROM rows WHERE item_id = {sql_text(item)} ORDER BY rank")


def fallback_list(home: PathLike | None = None) -> Rows:
    return _select(home, "fallback_recommendations", "SELECT * FROM rows ORDER BY rank")


def history(user: str, latest: int, home: PathLike | None = None) -> Rows:
    """A customer's latest events, each with its `title`, its `date` and the number of all their `events`."""
    events = _select(
        home,
        "interactions",
        "SELECT *, CAST(rows.timestamp AS DATE) AS date, count(*) OVER () AS events FROM rows "
        f"WHERE user_id = {sql_text(user)} ORDER BY rows.timestamp DESC NULLS LAST, batch DESC, rows.row DESC "
        f"LIMIT {latest:d}",
    )
    titles = {}
    if events and (lake := open_lake(home, "interactions")).exists("catalogue"):
        items = ", ".join(sql_text(event["item_id"]) for event in events)
        known = lake.select("catalogue", f"SELECT item_id, title FROM rows WHERE item_id IN ({items})")
        titles = {row["item_id"]: row["title"] for row in known}
    return [event | {"title": titles.get(event["item_id"])} for event in events]


def customer_like(typed: str, home: PathLike | None = None) -> str | None:
    """A customer whose id differs from what was typed only in its case, or by a `.0`."""
    alike = f"lower(user_id) = lower({sql_text(as_stored(typed))})"
    return _select(home, "recommendations", f"SELECT min(user_id) AS id FROM rows WHERE rank = 1 AND {alike}")[0]["id"]


def items_like(typed: str, most: int, home: PathLike | None = None) -> Rows:
    """The `item_id` and `title` of some items in which the text occurs."""
    text = f"lower({sql_text(as_stored(typed))})"
    found = f"strpos(lower(item_id), {text}) > 0 OR strpos(lower(title), {text}) > 0"
    query = f"SELECT item_id, title FROM rows WHERE {found} ORDER BY length(coalesce(title, item_id)) LIMIT {most:d}"
    lake = open_lake(home, "similar_items")
    return lake.select("catalogue", query) if lake.exists("catalogue") else []


def first_customer(home: PathLike | None = None) -> str | None:
    """The first customer, in text order, who has a list."""
    return _select(home, "recommendations", "SELECT min(user_id) AS first FROM rows WHERE rank = 1")[0]["first"]


def _select(home: PathLike | None, table: str, query: str) -> Rows:
    return open_lake(home, table).select(table, query)
