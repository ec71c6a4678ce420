"""Reads the columns of the item table that rules name."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError, suggest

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


def has_values(catalogue: pa.Table | None, name: str) -> bool:
    return catalogue is not None and name in catalogue.column_names and catalogue[name].null_count < len(catalogue)


def column_names(catalogue: pa.Table) -> list[str]:
    """The names that a rule may use: those of the items' `attributes`, and the catalogue's own columns."""
    own = [field.name for field in catalogue.schema if not pa.types.is_nested(field.type)]
    return _attribute_names(catalogue) + [name for name in own if has_values(catalogue, name)]


def find_column(name: str, choices: list[str], setting: str) -> str:
    """The choice that a setting means. Case, spaces and underscores do not matter."""
    found = name if name in choices else next((one for one in choices if _plain(one) == _plain(name)), None)
    if found is None:
        hint = suggest(name, choices)
        raise InputError(f"{setting}: the item table has no column '{name}', or it is empty. {hint}")
    return found


def no_item_table(setting: str) -> InputError:
    return InputError(f"{setting} names a column of the item table, and there is none. Give one with --items.")


def item_column(catalogue: pa.Table | None, name: str, setting: str) -> pa.Array:
    """A column of the item table as text. `setting` is the full name of the one that names it, for a message."""
    if catalogue is None:
        raise no_item_table(setting)
    found = find_column(name, column_names(catalogue), setting)
    is_attribute = found in _attribute_names(catalogue)
    return _trimmed(pc.map_lookup(catalogue["attributes"], found, "first") if is_attribute else catalogue[found])


def item_categories(catalogue: pa.Table | None, needed_by: str) -> pa.Array:
    if catalogue is None or not has_values(catalogue, "category"):
        raise InputError(
            f"{needed_by} needs categories, and no item has one. Give an item table with --items, "
            "and name its column with items.category if that is not called 'category'."
        )
    return _trimmed(catalogue["category"])


def availability(column: pa.Array, name: str) -> pa.Array:
    """Whether each cell of the column called `name` says that its item can be had. A blank stays null."""
    words = {_plain(word): word in AVAILABLE for word in AVAILABLE + UNAVAILABLE}

    def read(text: str) -> bool:
        if _plain(text) in words:
            return words[_plain(text)]
        # Whichever mark groups the thousands, a number's sign and whether it is zero stay the same.
        number = re.sub(r"[,.\s]", "", text)
        if re.fullmatch(r"[+-]?\d+([eE][+-]?\d+)?", number):
            return float(number) > 0
        raise InputError(
            f"rules.available: the column '{name}' holds '{text[:40]}'. Use true or false, yes or no, "
            "'in stock' or 'out of stock', or the number in stock."
        )

    coded = column.dictionary_encode()
    return pa.array([read(text) for text in coded.dictionary.to_pylist()], pa.bool_()).take(coded.indices)


def _attribute_names(catalogue: pa.Table) -> list[str]:
    if not has_values(catalogue, "attributes"):
        return []
    return sorted(pc.unique(catalogue["attributes"].drop_null().combine_chunks().keys).to_pylist())


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.cast(pa.string())).combine_chunks()
    return pc.if_else(pc.equal(text, ""), None, text)
