"""The roles of the columns of a file of events that has no header."""

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError, WrongColumns
from shortlist.readers.roles.events import ROLES
from shortlist.readers.roles.finder import as_list, as_setting
from shortlist.readers.roles.money import MONEY
from shortlist.readers.roles.sample import Sample
from shortlist.readers.table import Table

_TIME = r"^\d{8,19}(\.\d+)?$|\d[-/.]\d+[-/.]\d|\d:\d\d|[A-Za-z]{3}.*\d{4}"
_SMALL_NUMBER = r"^[-+]?(\d|10)([.,]\d+)?$"
_NUMBER = r"^[-+]?\d+([.,]\d+)?$"
# ASINs and ISBNs; e-mail addresses and Amazon's reviewers; and ids that spell out what they are.
_ITEM_ID = r"(?i)^(B0[0-9A-Z]{8}|97[89]\d{10}|p[-_]?\d{3,}|(item|sku|prod|product|movie|book|i)[-_ ]?\d+)$"
_USER_ID = r"(?i)^(.+@.+\..+|A[0-9A-Z]{11,27}|c[-_]?\d{3,}|(user|cust|customer|member|reader|u)[-_ ]?\d+)$"
_ENOUGH_ROWS = 20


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
    sample = Sample.of(table, table.columns)
    if "user" not in at and "item" not in at and len(free) > 1:
        _require_user_first(table.name, sample, *(table.columns[position] for position in free[:2]))
    for role in ("user", "item"):
        if role not in at and free:
            at[role] = [free.pop(0)]
    for position in free if width <= 4 else []:
        column = table.columns[position]
        has_value = settings.rating is not None or any(role in at for role in ("rating", *MONEY))
        if "time" not in at and settings.time is None and sample.share(column, _TIME) >= 0.5:
            at["time"] = [position]
        elif not has_value and sample.share(column, _SMALL_NUMBER, among=_NUMBER) >= 0.9:
            at["rating"] = [position]
        elif not has_value:
            raise InputError(
                f"{table.name}: it has no header, and column {position + 1} is not plainly a rating or a time. "
                f"Say what it is, as in --amount {position + 1} or --rating {position + 1}, or add a header."
            )
    names = [f"column {position + 1}" for position in range(width)]
    named = {role: as_setting([names[position] for position in positions]) for role, positions in at.items()}
    return names, settings.model_copy(update={"columns": names, **named})


def _require_user_first(name: str, sample: Sample, first: str, second: str) -> None:
    """The user comes first by custom, but many published files lead with the item."""
    as_usual = sample.share(first, _USER_ID) > 0.5 or sample.share(second, _ITEM_ID) > 0.5
    reversed_ = sample.share(first, _ITEM_ID) > 0.5 or sample.share(second, _USER_ID) > 0.5
    if as_usual == reversed_:
        # A few users who share hardly an item are likelier to be a few items with their users.
        rows, users, items = sample.filled(second), sample.distinct(first), sample.distinct(second)
        reversed_ = rows >= _ENOUGH_ROWS and items >= 0.9 * rows and 1 < users <= items / 3
    if reversed_:
        raise WrongColumns(
            f"{name}: it has no header, and column {first} looks more like items than users. "
            f"Say which is which with --user {second} --item {first}, or --user {first} --item {second}."
        )
