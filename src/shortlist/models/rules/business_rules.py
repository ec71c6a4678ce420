"""The business's rules about what may be on a list, by id, so that they hold under any codes."""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError, suggest
from shortlist.models.ids import Ids, as_text

AVAILABLE = ("true", "t", "yes", "y", "available", "in stock", "active")
UNAVAILABLE = (
    "false",
    "f",
    "no",
    "n",
    "unavailable",
    "not available",
    "out of stock",
    "sold out",
    "inactive",
    "discontinued",
)


@dataclass(frozen=True)
class Rules:
    """Everything in `[rules]` but the repeat policy, which `Recommender.with_repeat` sets."""

    settings: RulesSettings
    allow: pa.Array | None
    """None allows every item."""
    deny: pa.Array
    exclusions: pa.Table
    """`user_id, item_id`."""
    details: pa.Table
    """`item_id`, and whichever of `available`, `category` and `family` a rule needs."""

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
    ) -> Self:
        """Rules from settings. `catalogue` has a row for each of `item_ids`; the last three are the files' contents."""
        for name, contents in (("allow", allow), ("deny", deny), ("exclusions", exclusions)):
            if contents is None and getattr(settings, f"{name}_file"):
                raise InputError(f"rules.{name}_file is set, but was not read. Pass its contents as '{name}'.")
        pairs = {}
        for name in ("user_id", "item_id"):
            if exclusions is not None and name not in exclusions.column_names:
                raise InputError(f"The exclusions have no column '{name}'. They need 'user_id' and 'item_id'.")
            pairs[name] = as_text([] if exclusions is None else exclusions[name])
        details = {"item_id": item_ids.cast(pa.string())}
        if settings.available:
            details["available"] = _availability(_column(catalogue, settings.available, "available"), settings)
        if settings.max_per_category:
            if catalogue is None or not _has_values(catalogue, "category"):
                raise InputError(
                    "rules.max_per_category needs categories, and no item has one. Give an item table with --items, "
                    "and name its column with items.category if that is not called 'category'."
                )
            details["category"] = _trimmed(catalogue["category"])
        if settings.family:
            details["family"] = _column(catalogue, settings.family, "family")
        allowed = _joined(settings.allow, allow) if settings.allow or allow is not None else None
        rules = cls(settings, allowed, _joined(settings.deny, deny), pa.table(pairs), pa.table(details))
        if len(item_ids) and not pc.any(rules.eligible(item_ids)).as_py():
            raise InputError(
                "The rules leave no item to recommend. Check rules.allow, rules.deny and rules.available, and that "
                "ids are written as in the data."
            )
        return rules

    def eligible(self, item_ids: pa.Array) -> pa.Array:
        """Whether each item is allowed, not denied, and available."""
        ids = item_ids.cast(pa.string())
        eligible = pc.invert(self.denied(ids))
        if self.allow is not None:
            eligible = pc.and_(eligible, pc.is_in(ids, self.allow))
        if self.settings.available:
            eligible = pc.and_(eligible, self.detail("available", ids).fill_null(False))
        return eligible

    def denied(self, item_ids: pa.Array) -> pa.Array:
        """Whether each item is in `deny` or `deny_file`."""
        return pc.is_in(item_ids.cast(pa.string()), self.deny)

    def detail(self, name: str, item_ids: pa.Array) -> pa.Array:
        """A column of `details` for these items, null for one that it lacks."""
        rows = pc.index_in(item_ids.cast(pa.string()), self.details["item_id"].combine_chunks())
        return self.details[name].combine_chunks().take(rows)

    def state(self) -> dict[str, Any]:
        """The rules as plain values that `storage` can save and `restore` can read."""
        return vars(self) | {"settings": self.settings.model_dump(mode="json")}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(**state | {"settings": RulesSettings.parse(state["settings"], "Saved rules")})

    def fingerprint(self) -> str:
        digest = sha256(self.settings.model_dump_json().encode())
        for column in (self.allow, self.deny, *self.exclusions.columns, *self.details.columns):
            digest.update(repr(None if column is None else column.to_pylist()).encode())
        return digest.hexdigest()


def _joined(written: tuple[str, ...], more: Ids | None) -> pa.Array:
    parts = pa.chunked_array([pc.unique(as_text(ids)) for ids in (written, () if more is None else more)])
    return pc.unique(parts).sort()


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _has_values(catalogue: pa.Table, name: str) -> bool:
    return name in catalogue.column_names and catalogue[name].null_count < len(catalogue)


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.cast(pa.string())).combine_chunks()
    return pc.if_else(pc.equal(text, ""), None, text)


def _column(catalogue: pa.Table | None, name: str, setting: str) -> pa.Array:
    """A column of the item table as text: one of its `attributes`, or a column of the catalogue itself."""
    if catalogue is None:
        raise InputError(f"rules.{setting} names a column of the item table, and there is none. Give one with --items.")
    keys = []
    if _has_values(catalogue, "attributes"):
        keys = pc.unique(catalogue["attributes"].drop_null().combine_chunks().keys).to_pylist()
    own = [field.name for field in catalogue.schema if not pa.types.is_nested(field.type)]
    choices = sorted(keys) + [column for column in own if _has_values(catalogue, column)]
    found = name if name in choices else next((one for one in choices if _plain(one) == _plain(name)), None)
    if found is None:
        hint = suggest(name, choices)
        raise InputError(f"rules.{setting}: the item table has no column '{name}', or it is empty. {hint}")
    return _trimmed(pc.map_lookup(catalogue["attributes"], found, "first") if found in keys else catalogue[found])


def _availability(column: pa.Array, settings: RulesSettings) -> pa.Array:
    words = {_plain(word): word in AVAILABLE for word in AVAILABLE + UNAVAILABLE}

    def read(text: str) -> bool:
        if _plain(text) in words:
            return words[_plain(text)]
        # Whichever mark groups the thousands, a number's sign and whether it is zero stay the same.
        number = re.sub(r"[,.\s]", "", text)
        if re.fullmatch(r"[+-]?\d+([eE][+-]?\d+)?", number):
            return float(number) > 0
        raise InputError(
            f"rules.available: the column '{settings.available}' holds '{text[:40]}'. Use true or false, yes or no, "
            "'in stock' or 'out of stock', or the number in stock."
        )

    coded = column.dictionary_encode()
    return pa.array([read(text) for text in coded.dictionary.to_pylist()], pa.bool_()).take(coded.indices)
