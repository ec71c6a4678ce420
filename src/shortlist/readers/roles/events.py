"""Which columns of a file or frame hold the user, the item and the rest of an event."""

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.roles.event_types import find_event_type, without_absent_values
from shortlist.readers.roles.finder import ColumnFinder, as_list
from shortlist.readers.roles.ids import find_item, find_user, is_event_id
from shortlist.readers.roles.money import MONEY, find_money
from shortlist.readers.roles.names import EVENTS, USUAL, candidates, is_usual, order_column, plain, ranked
from shortlist.readers.roles.sample import Sample, varying_share
from shortlist.storage.schema import ITEM_DETAILS

ROLES = (
    "user",
    "item",
    "rating",
    "amount",
    "quantity",
    "price",
    "time",
    "event_id",
    "event_type",
    "order",
    *ITEM_DETAILS,
)
IDS_ALONE: dict[str, object] = {**dict.fromkeys(ROLES[2:], False), "context": []}

_CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?$"
# Some items are renamed, or have a note in place of their title now and then.
_VARYING_DETAILS = 0.5


def find_roles(name: str, columns: list[str], sample: Sample, settings: SourceSettings, section: str) -> ColumnFinder:
    """The finder, with the columns of each role that is present. A column that is named is never questioned."""
    finder = ColumnFinder(name, columns, settings, section, EVENTS)
    # Nor is one that the source is known to have, so that a small later file is read as the first was.
    trusted = finder.remembered if settings.user and settings.item else set()
    for role in ROLES:
        finder.take_named(role, getattr(settings, role))
    if not settings.user:
        find_user(finder, sample, missing_ids_are_set=settings.missing_ids is not None)
    if not settings.item:
        find_item(finder, sample)
    for role in ("user", "item"):
        finder.take_usual(role, getattr(settings, role))
    if finder.roles["user"] == finder.roles["item"]:
        raise InputError(f"{name}: the user and the item cannot be the same column.")
    find_event_type(finder, settings, sample)
    if "event_type" in finder.roles:
        settings = without_absent_values(finder, settings)
    _find_order(finder, settings)
    if (
        settings.rating
        or "amount" not in finder.roles
        or candidates("rating", columns, {"rating": USUAL["rating"][:1]})
    ):
        finder.take_usual("rating", settings.rating)
    _find_time(finder, settings, sample)
    find_money(finder, settings, sample, trusted)
    finder.take_usual(
        "event_id",
        settings.event_id,
        fits=lambda column: plain(column) in trusted or is_event_id(sample, column, finder.roles),
    )
    _find_details(finder, settings, sample, trusted)
    finder.roles = {role: finder.roles[role] for role in ROLES if role in finder.roles}
    finder.take_named("context", settings.context)  # last, as a column may be context beside its other role
    if settings.context and "context" not in finder.roles:
        raise finder.absent("context", settings.context)
    return finder


def settings_for(name: str, columns: list[str], source: SourceSettings, section: str) -> SourceSettings:
    """A source's settings for pairs or histories, which may come under its names or the usual ones."""
    finder = ColumnFinder(name, columns, source, section)
    lacking = [role for role in ROLES if None in map(finder.locate, as_list(getattr(source, role)))]
    changes: dict[str, object] = {**dict.fromkeys(lacking), "context": []}
    # What the settings say about a column of the source's own does not hold for another.
    own = {role for role in lacking if not is_usual(as_list(getattr(source, role))[0])}
    changes |= {"spend_is_negative": None} if own & set(MONEY) else {}
    changes |= {"no_rating": None} if "rating" in own else {}
    # By name alone: a few pairs may well be all of one item.
    for role in ("user", "item"):
        finder.take_named(role, getattr(source, role))
    for role in ("user", "item"):
        finder.take_usual(role, None)
        finder.require(role)
    return source.model_copy(update=changes | finder.roles)


def _find_order(finder: ColumnFinder, settings: SourceSettings) -> None:
    ids = (*finder.roles["user"], *finder.roles["item"])
    if settings.order is not None:
        finder.take_usual("order", settings.order)
    elif (usual := order_column(finder.columns)) and usual not in ids:
        finder.roles["order"] = [usual]


def _find_details(finder: ColumnFinder, settings: SourceSettings, sample: Sample, trusted: set[str]) -> None:
    def fits(column: str) -> bool:
        if plain(column) in EVENTS["title"][-1] and sample.share(column, r"\pL") < 0.5:
            return False
        if plain(column) in trusted:
            return True
        return varying_share(sample.text(*finder.roles["item"]), sample.text(column)) < _VARYING_DETAILS

    for role in ITEM_DETAILS:
        given = getattr(settings, role)
        # A later file is as good without a detail that the first had.
        given = None if given and plain(given) in finder.remembered else given
        finder.take_usual(role, given, may_doubt=False, fits=fits)
    if settings.title is None and (titles := candidates("title", finder.roles["item"])):
        finder.roles.setdefault("title", titles[:1])


def _find_time(finder: ColumnFinder, settings: SourceSettings, sample: Sample) -> None:
    """One column, or a date and the time of day beside it."""
    if "time" in finder.roles:
        return
    named = [column for group in ranked("time", finder.free()) for column in group]
    dated = [column for column in named if sample.share(column, _CLOCK) < 0.5] if len(named) > 1 else []
    finder.take_usual("time", settings.time, fits=lambda column: not dated or column in dated)
    if "time" not in finder.roles:
        return
    (chosen,) = finder.roles["time"]
    others = {"time": [USUAL["time"][2] | {"timeofday"}]}
    clocks = [column for column in candidates("time", finder.free(), others) if sample.share(column, _CLOCK) >= 0.5]
    if len(clocks) == 1 and sample.share(chosen, r"\d:\d\d|^\d{9,}") < 0.5:
        finder.roles["time"] = [chosen, *clocks]
