"""The business's rules about what may be on a list, by id, so that they hold under any codes."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.models.events import NO_TIME, Events, encode
from shortlist.models.ids import Ids, as_text
from shortlist.models.policy import DAY
from shortlist.models.rules.item_details import ReadDays, iso_days, item_ages, item_details


@dataclass(frozen=True)
class Rules:
    """Everything in `[rules]` as it stands on one day, but the repeat policy, which `Recommender.with_repeat` sets."""

    settings: RulesSettings
    """With only the pins and boosts that hold on that day."""
    allow: pa.Array | None
    """None allows every item."""
    deny: pa.Array
    """The non-products too."""
    exclusions: pa.Table
    """`user_id, item_id`. Under rotation, a pair that is resting has the time `since` which it has been."""
    details: pa.Table
    """`item_id`, and what the rules need of `available`, `on_sale`, `category`, `family`, `age`, `boost`, and the
    title's `terms` and `weights`."""
    last_event: int = NO_TIME
    """The time of the last event, if there is an `age`."""

    @classmethod
    def build(
        cls,
        settings: RulesSettings,
        item_ids: pa.Array,
        catalogue: pa.Table | None,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        exclusions: pa.Table | None = None,
        events: Events | None = None,
        read_days: ReadDays = iso_days,
    ) -> Self:
        """Rules from settings, for `settings.today` or else for today in UTC.

        `catalogue` has a row for each of `item_ids`. `allow`, `deny` and `exclusions` are the files' contents.
        `events` tell which items are new.
        """
        for name, contents in (("allow", allow), ("deny", deny), ("exclusions", exclusions)):
            if contents is None and getattr(settings, f"{name}_file"):
                raise InputError(f"rules.{name}_file is set, but was not read. Pass its contents as '{name}'.")
        ages, last_event, today = None, NO_TIME, settings.today or datetime.now(UTC).date()
        if settings.uses_new_items:
            if events is None:
                raise InputError("rules.new_item_ranks and rules.only_new need the events. Pass them as 'events'.")
            ages, last_event = item_ages(events)
            ages = np.append(ages, 0)[encode(item_ids, events.item_ids)]
        rules = cls(
            _in_force(settings, today),
            _joined(settings.allow, allow) if settings.allow or allow is not None else None,
            _joined(settings.deny + settings.non_products, deny),
            _as_pairs(exclusions),
            item_details(settings, item_ids, catalogue, today, read_days, ages),
            last_event,
        )
        if len(item_ids) and not pc.any(rules._on_offer(item_ids)).as_py():
            narrowing = ("allow", "allow_file", "deny", "deny_file", "available", "on_sale_from", "on_sale_until")
            names = ", ".join(f"rules.{name}" for name in narrowing if getattr(settings, name))
            raise InputError(
                f"The rules leave no item to recommend. Check {names or 'them'}, and that ids are written as in the "
                "data."
            )
        return rules

    def only(self, item_ids: Ids) -> Self:
        """These rules, with no item allowed but some."""
        ids = _joined((), item_ids)
        return replace(self, allow=ids if self.allow is None else ids.filter(pc.is_in(ids, self.allow)))

    def with_rests(self, resting: pa.Table) -> Self:
        """These rules, with the `user_id, item_id, since` that rotation keeps off the lists. A pin never rests."""
        pinned = pa.array([pin.item for pin in self.settings.pins], pa.string())
        resting = resting.filter(encode(resting["item_id"], pinned) < 0)
        return replace(self, exclusions=pa.concat_tables([self.exclusions, resting], promote_options="permissive"))

    def as_of(self, time: int) -> Self:
        """The rules for a hold-out whose training events end at a time: less what later events have taught them."""
        exclusions, details, last_event = self.exclusions, self.details, self.last_event
        if "since" in exclusions.column_names:
            exclusions = exclusions.filter(pc.less_equal(exclusions["since"], time).fill_null(True))
        if NO_TIME < time < last_event:
            ages = pc.subtract(details["age"], (last_event - time) / DAY)
            details, last_event = details.drop_columns("age").append_column("age", ages), time
        return replace(self, exclusions=exclusions, details=details, last_event=last_event)

    def eligible(self, item_ids: pa.Array) -> pa.Array:
        """Whether each item may be on a list. Under `only_new` there may be none, and the lists are then empty."""
        eligible = self._on_offer(item_ids)
        return pc.and_(eligible, self.new(item_ids)) if self.settings.only_new else eligible

    def _on_offer(self, item_ids: pa.Array) -> pa.Array:
        """Whether each item is allowed, not denied, available and on sale."""
        ids = item_ids.cast(pa.string())
        eligible = pc.invert(self.denied(ids))
        if self.allow is not None:
            eligible = pc.and_(eligible, pc.is_in(ids, self.allow))
        for name, if_unknown in (("available", False), ("on_sale", True)):
            if name in self.details.column_names:
                eligible = pc.and_(eligible, self.detail(name, ids).fill_null(if_unknown))
        return eligible

    def denied(self, item_ids: pa.Array) -> pa.Array:
        """Whether each item is in `deny`, `deny_file` or `non_products`."""
        return pc.is_in(item_ids.cast(pa.string()), self.deny)

    def new(self, item_ids: pa.Array) -> pa.Array:
        """Whether each item is new. Only rules that use new items can tell."""
        return pc.less(self.detail("age", item_ids), self.settings.new_days).fill_null(True)

    def detail(self, name: str, item_ids: pa.Array) -> pa.Array:
        """A column of `details` for these items, null for one that it lacks."""
        ids, own = item_ids.cast(pa.string()), self.details["item_id"].combine_chunks()
        column = self.details[name].combine_chunks()
        return column if ids.equals(own) else column.take(pc.index_in(ids, own))

    def state(self) -> dict[str, Any]:
        """The rules as plain values that `storage` can save and `restore` can read."""
        return vars(self) | {"settings": self.settings.model_dump(mode="json")}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        parsed: dict[str, Any] = {"settings": RulesSettings.parse(state["settings"], "Saved rules")}
        return cls(**state | parsed)

    def fingerprint(self) -> str:
        digest = sha256(self.settings.model_dump_json(exclude={"today"}).encode())
        for column in (self.allow, self.deny, *self.exclusions.columns, *self.details.columns):
            digest.update(repr(None if column is None else column.to_pylist()).encode())
        return digest.hexdigest()


def without_non_products(events: Events, rules: Rules | None) -> Events:
    """The events that are learnt from and predicted. Every user and item keeps its code."""
    if rules is None or not rules.settings.non_products:
        return events
    is_product = encode(events.item_ids, pa.array(rules.settings.non_products)) < 0
    return events.where(events.buckets.map(partial(_of_items, is_product)))


def _of_items(items: np.ndarray, events: Events) -> np.ndarray:
    return np.asarray(items[events.item])


def _in_force(settings: RulesSettings, today: date) -> RulesSettings:
    dated = {"pins": settings.pins, "boosts": settings.boosts}
    holding = {name: tuple(rule for rule in rules if rule.holds_on(today)) for name, rules in dated.items()}
    return settings.model_copy(update=holding)


def _as_pairs(exclusions: pa.Table | None) -> pa.Table:
    pairs = {}
    for name in ("user_id", "item_id"):
        if exclusions is not None and name not in exclusions.column_names:
            raise InputError(f"The exclusions have no column '{name}'. They need 'user_id' and 'item_id'.")
        pairs[name] = as_text([] if exclusions is None else exclusions[name])
    return pa.table(pairs)


def _joined(written: tuple[str, ...], more: Ids | None) -> pa.Array:
    parts = pa.chunked_array([pc.unique(as_text(ids)) for ids in (written, () if more is None else more)])
    return pc.unique(parts).sort()
