"""Checks the rules' settings, reads the files that they name, and builds today's rules for some items."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.digests import digested
from shortlist.config.rules import RulesSettings
from shortlist.config.settings import Settings
from shortlist.errors import InputError
from shortlist.models.events import Events, encode
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.item_columns import column_names, find_column, has_values, item_categories, no_item_table
from shortlist.pipeline.workspace import Workspace, digest, log
from shortlist.readers import read_exclusions, read_item_ids
from shortlist.readers.attributes import read_days
from shortlist.storage.locations import Location, locate
from shortlist.storage.schema import ITEM_DETAILS

_COLUMNS = ("available", "family", "on_sale_from", "on_sale_until")
_FILES = ("allow_file", "deny_file", "exclusions_file")


def calendar_day(zone: str) -> date:
    return datetime.now(ZoneInfo(zone)).date()


def today(work: Workspace) -> date:
    """The day that the rules' dates are compared with. A run that passes midnight keeps the one that it began on."""
    zone = work.settings.automation.timezone
    return work.settings.rules.today or work.keep("today", zone, partial(calendar_day, zone))


def rule_files(settings: RulesSettings, base: Path) -> dict[str, Location]:
    files = {name: locate(path, base, relative_to=base) for name in _FILES if (path := getattr(settings, name))}
    for name, path in files.items():
        if not path.is_file():
            raise InputError(f"rules.{name} names {path}, which does not exist. Its path is relative to the home.")
    return files


def check_rules(rules: RulesSettings, base: Path, top: int | None = None) -> None:
    """Raise `InputError` for a rule that no data could make good. `top` is the lists' length, if it is known."""
    rule_files(rules, base)
    for name, ranks in {"pins": [pin.rank for pin in rules.pins], "new_item_ranks": rules.new_item_ranks}.items():
        if top and (last := max(ranks, default=0)) > top:
            raise InputError(f"rules.{name} has rank {last}, and lists end at {top}. Change it, or raise top.")
    for name in ("deny", "non_products"):
        if both := sorted({pin.item for pin in rules.pins}.intersection(getattr(rules, name))):
            raise InputError(f"rules.pins has '{both[0]}', which is in rules.{name} too. Take it out of one.")


def check_rule_columns(settings: Settings, item_tables: Callable[[], list[pa.Table]]) -> None:
    """Raise `InputError` if a list names a column that none of the item tables has, and that events cannot carry."""
    given = [(f"rules.{setting}", getattr(settings.rules, setting)) for setting in _COLUMNS]
    given += [("per", settings.per), *(("columns", name) for name in settings.columns)]
    if named := [(setting, name) for setting, name in given if name]:
        tables = [table.select(["item_id", "attributes"]) for table in item_tables() if len(table)]
        choices = sorted({name for table in tables for name in column_names(table)} | {*ITEM_DETAILS})
        for setting, name in named:
            if not (tables or name.casefold() in ITEM_DETAILS):
                raise no_item_table(setting)
            find_column(name, choices, setting)


def rules_digest(settings: Settings, base: Path) -> str:
    """A digest of the rules and the list's shape as they are written, whatever the day."""
    files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in rule_files(settings.rules, base).values()]
    others = ["snapshot"] * (settings.items.mode == "snapshot") + list(map(str, settings.shape().items()))
    return digest(digested(settings.rules), files + others)


def dates_digest(rules: RulesSettings, day: date | None) -> str:
    """A digest that differs between two days if the rules could give other lists on them. Empty if they never could."""
    if rules.on_sale_from or rules.on_sale_until or rules.rotation:
        return digest(day)
    return digest(holding) if (holding := promotions(rules, day)) else ""


def promotions(rules: RulesSettings, day: date | None) -> list[bool]:
    """Whether each pin and boost that has dates holds on a day."""
    dated = [rule for rule in (*rules.pins, *rules.boosts) if rule.first_day or rule.last_day]
    return [day is not None and rule.holds_on(day) for rule in dated]


def follows_stock(settings: Settings) -> bool:
    """Whether a new item table can take items off the lists."""
    rules = settings.rules
    return bool(rules.available or rules.on_sale_from or rules.on_sale_until) or settings.items.mode == "snapshot"


def build_rules(
    settings: Settings,
    base: Path,
    events: Events,
    as_known: Callable[[pa.Table], pa.Table] = lambda pairs: pairs,
    day: date | None = None,
) -> Rules | None:
    """None if there is nothing to obey. `as_known` turns the exclusions' real ids into those that the model knows."""
    rules, catalogue, zone = settings.rules, events.catalogue, settings.automation.timezone
    listed = None
    if settings.items.mode == "snapshot" and catalogue is not None and pc.any(catalogue["listed"]).as_py():
        listed = events.item_ids.filter(catalogue["listed"].combine_chunks())
    if rules == RulesSettings(repeat=rules.repeat) and listed is None and not has_values(catalogue, "title"):
        return None
    _warn_of_unknown_names(rules, events)
    if rules.today and rules.today < calendar_day(zone):
        log.warning("rules.today is %s, which has passed. While it is set, no date in the rules moves on.", rules.today)
    files = rule_files(rules, base)
    known = set(events.item_ids.to_pylist()) if files else set()
    lists = {name: _ids(files[f"{name}_file"], known) for name in ("allow", "deny") if f"{name}_file" in files}
    path = files.get("exclusions_file")
    built = Rules.build(
        rules.model_copy(update={"today": rules.today or day or calendar_day(zone)}),
        events.item_ids,
        catalogue,
        exclusions=as_known(read_exclusions(path, known)) if path else None,
        events=events,
        read_days=partial(read_days, order=settings.source.date_order, zone=zone),
        **lists,
    )
    return built if listed is None else built.only(listed)


def _warn_of_unknown_names(rules: RulesSettings, events: Events) -> None:
    """They are not refused, since an item may be yet to come, or gone."""
    written = {name: getattr(rules, name) for name in ("allow", "deny", "non_products")}
    written["pins"] = [pin.item for pin in rules.pins]
    written["boosts"] = [item for boost in rules.boosts for item in boost.items]
    for name, ids in written.items():
        if unknown := _lacking(ids, events.item_ids):
            log.warning("rules.%s has ids of no known item: %s", name, unknown)
    categories = [category for boost in rules.boosts for category in boost.categories]
    if categories and (unknown := _lacking(categories, item_categories(events.catalogue, "rules.boosts"))):
        log.warning("rules.boosts has categories that no item is in: %s", unknown)


def _lacking(written: Sequence[str], known: pa.Array) -> str:
    names = pa.array(written, pa.string())
    return ", ".join(names.filter(encode(names, known) < 0).to_pylist()[:5]) if written else ""


def _ids(path: Location, known: set[str]) -> list[str]:
    ids = read_item_ids(path, known)
    # The first may be a heading.
    if unknown := sum(item not in known for item in ids[1:]):
        log.warning("%s: %d of its %d ids name no known item", path.name, unknown, len(ids))
    return ids
