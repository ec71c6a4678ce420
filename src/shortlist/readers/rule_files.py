"""The files that `[rules]` names: item ids, and customer and item pairs."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError, WrongColumns, WrongEncoding
from shortlist.readers.events import pairs_in
from shortlist.readers.formats import open_table
from shortlist.readers.formats.packing import refusing_damage, unpack
from shortlist.readers.formats.text.decoding import Text
from shortlist.readers.roles.names import SELLERS, among, candidates, is_usual, plain, ranked
from shortlist.readers.table import Table, trimmed
from shortlist.readers.values.cells import Problems, Values
from shortlist.storage.locations import Location

_SECTION = "rules"
_SETTINGS = SourceSettings(missing_ids=[])
_NO_PAIRS = pa.schema({"user_id": pa.string(), "item_id": pa.string()}).empty_table()
_BRACKETED = re.compile(r"\s*\[\s*[\w\"'][^\[\]]*\]?\s*")
_PLACE = re.compile(r"(store|shop|branch|location|warehouse|region)(id|no|number|code)?|rank|position|row|index")


def read_item_ids(path: Location, known: set[str]) -> list[str]:
    """The ids in a list with one on each line, or in a table's item column. `known` are the items that exist."""
    with _open_text(path) as text:
        if _BRACKETED.fullmatch(text.start) and known.isdisjoint(text.start.splitlines()):
            raise InputError(f"{text.name}: it has ids in brackets. Put one id on each line, with nothing else.")
        if _is_list(text.start, known):
            return _listed_ids(text, known)
        with open_table(path, _SETTINGS, _SECTION) as table:
            return _item_column(table, known)


def read_exclusions(path: Location, known: set[str]) -> pa.Table:
    """`user_id, item_id`, under usual names or else in that order. There may be none."""
    with _open_text(path) as text:
        if not re.search(r"\w", text.start):
            return _NO_PAIRS
        # The reader still takes a row of usual names for a header.
        with open_table(path, _SETTINGS.model_copy(update={"header": False}), _SECTION) as table:
            if not any(map(len, table.chunks())):
                return _NO_PAIRS
            advice = f"{table.name}: cannot tell its customers from its items. Give it the header user_id,item_id."
            if len(table.columns) < 2:
                raise WrongColumns(advice)
            try:
                pairs = pairs_in(table, _SETTINGS)
            except WrongColumns:
                raise WrongColumns(advice) from None
    if table.has_header:
        return pairs
    users, items = pairs["user_id"].to_pylist(), pairs["item_id"].to_pylist()
    has_other_header = len(items) > 1 and items[0] not in known and not re.search(r"\d", users[0] + items[0])
    if has_other_header or (known.isdisjoint(items) and known.issuperset(users) and len(items) > 1):
        raise WrongColumns(advice)
    return pairs


@contextmanager
def _open_text(path: Location) -> Iterator[Text]:
    """A rule file has no setting for its encoding, so the message offers none."""
    try:
        with ExitStack() as cleanup, refusing_damage(str(path)):
            yield Text(unpack(path, _SETTINGS, _SECTION, cleanup), None, _SECTION)
    except WrongEncoding as error:
        line = "".join(re.findall(r", line \d+", str(error))[:1])
        raise WrongEncoding(f"{path}{line}: it is not UTF-8 text. Save it as UTF-8 (in Excel, CSV UTF-8).") from None


def _is_list(start: str, known: set[str]) -> bool:
    """An id may hold a comma or a space, but no row of a table is an item's id."""
    lines = [line.strip() for line in start.splitlines()]
    is_text = "\0" not in start
    return is_text and (not known.isdisjoint(lines) or not any(re.search(r"[\s,;|:{\[]", line) for line in lines))


def _listed_ids(text: Text, known: set[str]) -> list[str]:
    ids = []
    for first, lines in text.lines():
        for number, line in enumerate(trimmed(pa.array(lines, pa.string())).to_pylist(), first):
            if line is None or line in known:
                ids += [line] if line else []
            elif (cells := re.split(r"\s*[,;\t]\s*|\s+#", line))[0] in known and any(cells[1:]):
                raise InputError(
                    f"{text.name}, line {number}: it has more than an item's id, and other lines do not. "
                    "Put one id on each line, in quotes if it has a comma."
                )
            else:  # As a spreadsheet saves a cell.
                bare = re.sub(r'^"(.*)"$', r"\1", line.rstrip(",;")).replace('""', '"').strip()
                ids.append(bare if bare in known else re.sub(r"^(\d+)\.00?$", r"\1", bare))
    return list(filter(None, ids))


def _item_column(table: Table, known: set[str]) -> list[str]:
    """The header decides. Among columns that it leaves open, only one may name known items."""
    chunks, values = list(table.chunks()), Values(table, table.columns, _SETTINGS, _SECTION)
    named = _named_for_items(table.columns) if table.has_header else []
    others = [name for name in table.columns if not (is_usual(name) or _PLACE.fullmatch(plain(name)))]
    ids: dict[str, list[str]] = {}
    problems: dict[str, str] = {}
    for column in named or others:
        # With nothing but words in it, a first row of data passes for a header.
        ids[column] = [column] if table.has_header and not named and column in known else []
        for chunk in chunks:
            found = Problems(chunk)
            ids[column] += values.ids(chunk, [column], found, "item").drop_null().to_pylist()
            if (at := pc.index(found.reasons.is_valid(), True).as_py()) >= 0:
                problems.setdefault(column, f"line {chunk.lines[at]}: {found.reasons[at]}")
    plausible = [column for column in ids if not known.isdisjoint(ids[column])] or list(ids)[:1]
    if len({tuple(ids[column]) for column in plausible}) != 1:
        listed = " or ".join(f"'{column}'" if table.has_header else f"column {column}" for column in plausible[:10])
        cause = f"the item ids could be {listed}" if plausible else "no column is named for items"
        raise WrongColumns(f"{table.name}: {cause}. Head that column alone item_id, or put one id on each line.")
    if problem := problems.get(plausible[0]):
        raise InputError(f"{table.name}, {problem}. Correct or remove the row.")
    return ids[plausible[0]]


def _named_for_items(columns: list[str]) -> list[str]:
    """Products' ids of any kind; or else a bare `id`, a seller or a title."""
    named = [column for group in ranked("item", columns) for column in group]
    products = [name for name in named if plain(name) not in SELLERS and not candidates("title", [name])]
    return products or among({"id"}, columns) + named
