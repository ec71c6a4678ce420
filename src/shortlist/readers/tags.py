"""Items' tags: lists in a cell, 0/1 columns, and link tables."""

import re
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import FileSettings, TagTableSettings
from shortlist.errors import InputError
from shortlist.readers.formats import open_table
from shortlist.readers.roles.finder import ColumnFinder
from shortlist.readers.roles.names import USUAL, plain
from shortlist.readers.table import Chunk, Table, trimmed
from shortlist.readers.values.cells import Problems, Values
from shortlist.storage.locations import Location, locate

type Tags = dict[str, float]

_SECTION = "items.tag_table"
_NO_TAGS = {"(no genres listed)", ""}
_LINK_NAMES = USUAL | {"item": [*USUAL["item"], {"goodreadsbookid"}]}


def tags_in_column(name: str, text: pa.Array, separator: str | None) -> list[list[str]]:
    """Each row's tags."""
    cells = text.to_pylist()
    distinct = set(cells) - {None}
    if {cell.lower() for cell in distinct} <= {"0", "1", "0.0", "1.0", "true", "false"}:
        return [[name] if cell and cell[0] in "1tT" else [] for cell in cells]
    separator = separator or next((mark for mark in "|;" if any(mark in cell for cell in distinct)), ",")
    tags = {cell: _split(cell, separator) for cell in distinct}
    return [tags.get(cell, []) for cell in cells]


def _split(cell: str, separator: str) -> list[str]:
    if re.fullmatch(r"""\[(['"].*['"])?\]""", cell):  # A list as Python or JSON prints it.
        tags = [tag.strip()[1:-1] for tag in re.findall(r"""'[^']*'|"[^"]*\"""", cell)]
    else:
        tags = [tag.strip() for tag in cell.split(separator)]
    return [tag for tag in tags if tag not in _NO_TAGS]


def read_links(settings: TagTableSettings, base: Path) -> tuple[str, dict[str, Tags]]:
    """The name of the link table's item column, and each item's tags with their summed, positive weights."""
    with open_table(locate(settings.path, base, relative_to=base), settings, _SECTION) as table:
        columns = _names(table, settings)
        finder = ColumnFinder(table.name, columns, settings, _SECTION, _LINK_NAMES)
        for find in (finder.take_named, finder.take_usual):
            for role in ("item", "tag", "weight"):
                find(role, getattr(settings, role))
        finder.require("item")
        finder.require("tag")
        values = Values(table, columns, settings, _SECTION, finder.roles.get("weight", []))
        links = pa.concat_tables(_links(table, chunk, values, finder.roles) for chunk in table.chunks())
    if settings.names:
        ids, names = _read_names(locate(settings.names, base, relative_to=base), settings)
        named = names.take(pc.index_in(links["tag"], ids))
        if named.null_count == len(named):
            raise InputError(f"{settings.names}: it names none of the tags in {settings.path}. Check {_SECTION}.tag.")
        links = links.set_column(1, "tag", pc.coalesce(named, links["tag"]))
    sums = links.group_by(["item", "tag"], use_threads=False).aggregate([("weight", "sum")]).to_pydict()
    tags: dict[str, Tags] = defaultdict(dict)
    for item, tag, weight in zip(sums["item"], sums["tag"], sums["weight_sum"], strict=True):
        tags[item][tag] = weight
    return finder.roles["item"][0], tags


def _names(table: Table, settings: FileSettings) -> list[str]:
    return settings.columns if not table.has_header and len(settings.columns) == len(table.columns) else table.columns


def _links(table: Table, chunk: Chunk, values: Values, roles: dict[str, list[str]]) -> pa.Table:
    problems = Problems(chunk)
    links = {role: values.ids(chunk, roles[role], problems, role) for role in ("item", "tag")}
    links["weight"] = pa.repeat(1.0, len(chunk))
    if "weight" in roles:
        links["weight"], bad = values.numbers(chunk, roles["weight"][0])
        problems.add(bad, "weight is not a number")
    # A link has no row of its own in the item table, so a bad one could not be set aside with a reason.
    if (at := pc.index(problems.reasons.is_valid(), True).as_py()) >= 0:
        raise InputError(f"{table.name}, line {chunk.lines[at]}: {problems.reasons[at]}. Correct or remove the row.")
    return pa.table(links).drop_null().filter(pc.field("weight") > 0)


def _read_names(path: Location, link: TagTableSettings) -> tuple[pa.Array, pa.Array]:
    settings = FileSettings(encoding=link.encoding)
    with open_table(path, settings, _SECTION) as table:
        if len(table.columns) < 2:
            raise InputError(f"{table.name}: {_SECTION}.names needs a column of tag ids and one of names.")
        id_column = next((name for name in table.columns if plain(name).endswith("id")), table.columns[0])
        others = [name for name in table.columns if name != id_column]
        name_column = next((name for name in others if plain(name) in ("tagname", "tag", "name")), others[0])
        values = Values(table, table.columns, settings, _SECTION)
        ids = [values.ids(chunk, [id_column], Problems(chunk), "tag") for chunk in table.chunks()]
        names = [trimmed(values.cells(chunk, name_column)) for chunk in table.chunks()]
    return pa.chunked_array(ids, pa.string()).combine_chunks(), pa.chunked_array(names, pa.string()).combine_chunks()
