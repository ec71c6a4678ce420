"""Which columns of a file or frame hold the user, the item and the rest of an event."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.columns import ColumnFinder, as_list, as_setting
from shortlist.readers.names import USUAL, candidates, plain
from shortlist.readers.table import Table, trimmed
from shortlist.schema import ITEM_DETAILS

ROLES = ("user", "item", "rating", "amount", "quantity", "price", "time", "event_id", *ITEM_DETAILS)
MONEY = ("amount", "quantity", "price")

_CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?$"
_TIME = r"^\d{8,19}(\.\d+)?$|\d[-/.]\d+[-/.]\d|\d:\d\d|[A-Za-z]{3}.*\d{4}"
_SMALL_NUMBER = r"^[-+]?(\d|10)([.,]\d+)?$"
_NUMBER = r"^[-+]?\d+([.,]\d+)?$"


def find_roles(
    name: str, columns: list[str], cells: Callable[[str], pa.Array], settings: SourceSettings, section: str
) -> dict[str, list[str]]:
    """The columns of each role that is present. `cells` gives a column's first values."""
    finder = ColumnFinder(name, columns, settings, section)
    for role in ROLES:
        finder.take_named(role, getattr(settings, role))
    for role in ("user", "item"):
        finder.take_usual(role, getattr(settings, role))
        finder.require(role)
    if finder.roles["user"] == finder.roles["item"]:
        raise InputError(f"{name}: the user and the item cannot be the same column.")
    if (
        settings.rating
        or "amount" not in finder.roles
        or candidates("rating", columns, {"rating": USUAL["rating"][:1]})
    ):
        finder.take_usual("rating", settings.rating)
    _find_money(finder, settings)
    _find_time(finder, settings, cells)
    finder.take_usual("event_id", settings.event_id)
    for role in ITEM_DETAILS:
        finder.take_usual(role, getattr(settings, role), may_doubt=False)
    if settings.title is None and (titles := candidates("title", finder.roles["item"])):
        finder.roles.setdefault("title", titles[:1])
    return {role: finder.roles[role] for role in ROLES if role in finder.roles}


def _find_money(finder: ColumnFinder, settings: SourceSettings) -> None:
    """An amount, or a quantity and a price. Either form stands in for the other."""
    roles = finder.roles
    given = {role: getattr(settings, role) for role in MONEY}
    if given["amount"] is False and not (given["quantity"] or given["price"]):
        return
    absent = [role for role in MONEY if given[role] and role not in roles]
    for role in absent:
        if not finder.may_stand_in(role, given[role]):
            raise finder.absent(role, given[role])
    product_is_named = not given["amount"] and not absent and ("quantity" in roles or "price" in roles)
    for role in MONEY:
        is_needed = not product_is_named if role == "amount" else "amount" not in roles
        has_stand_in = any(plain(name) not in finder.remembered for name in candidates(role, finder.free()))
        if (is_needed or role == "quantity") and (has_stand_in or not given[role]):
            finder.take_usual(role, given[role], may_doubt=is_needed)
    if "amount" in roles:
        roles.pop("price", None)
    elif not ("quantity" in roles and "price" in roles):
        for role in absent:
            if role not in roles:
                raise finder.absent(role, given[role])


def _find_time(finder: ColumnFinder, settings: SourceSettings, cells: Callable[[str], pa.Array]) -> None:
    """One column, or a date and the time of day beside it."""
    if "time" in finder.roles:
        return
    finder.take_usual("time", settings.time)
    if "time" not in finder.roles:
        return
    (chosen,) = finder.roles["time"]
    others = {"time": [USUAL["time"][2] | {"timeofday"}]}
    clocks = [column for column in candidates("time", finder.free(), others) if _mostly(cells(column), _CLOCK)]
    if len(clocks) == 1 and not _mostly(cells(chosen), r"\d:\d\d|^\d{9,}"):
        finder.roles["time"] = [chosen, *clocks]


def name_by_position(table: Table, settings: SourceSettings) -> tuple[list[str], SourceSettings]:
    """Names for the columns of a file with no header, and the settings in terms of those names."""
    width = len(table.columns)
    if len(settings.columns) == width:
        return settings.columns, settings
    given = {role: as_list(getattr(settings, role)) for role in ROLES}
    if settings.columns or not all(name in table.columns for names in given.values() for name in names):
        raise InputError(
            f"{table.name}: it has no header, and its {width} columns are not those known for this source. "
            "Add a header, or list its columns as source.columns in shortlist.toml."
        )
    at = {role: [int(name) - 1 for name in names] for role, names in given.items() if names}
    if width > 4 and not ("user" in at and "item" in at):
        raise InputError(
            f"{table.name}: it has {width} columns and no header. Give their positions, as in --user 1 --item 2."
        )
    free = [position for position in range(width) if not any(position in taken for taken in at.values())]
    for role in ("user", "item"):
        if role not in at and free:
            at[role] = [free.pop(0)]
    for position in free if width <= 4 else []:
        cells = table.first.cells[position]
        has_value = settings.rating is not None or any(role in at for role in ("rating", *MONEY))
        if "time" not in at and settings.time is None and _mostly(cells, _TIME):
            at["time"] = [position]
        elif not has_value and _mostly(cells, _SMALL_NUMBER, 0.9, among=_NUMBER):
            at["rating"] = [position]
        elif not has_value:
            raise InputError(
                f"{table.name}: it has no header, and column {position + 1} is not plainly a rating or a time. "
                f"Say what it is, as in --amount {position + 1} or --rating {position + 1}, or add a header."
            )
    names = [f"column {position + 1}" for position in range(width)]
    named = {role: as_setting([names[position] for position in positions]) for role, positions in at.items()}
    return names, settings.model_copy(update={"columns": names, **named})


def _mostly(cells: pa.Array, pattern: str, share: float = 0.5, among: str = "") -> bool:
    text = trimmed(cells.slice(0, 1000)).drop_null()
    text = text.filter(pc.match_substring_regex(text, among))
    return len(text) > 0 and pc.mean(pc.match_substring_regex(text, pattern)).as_py() >= share
