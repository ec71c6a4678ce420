"""An event's context: some further cells of its row, as a JSON object."""

import json
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import NO_TEXT, trimmed


def as_context(columns: Mapping[str, pa.Array]) -> pa.Array:
    """An object of texts for each row. It leaves out blank cells, and is null if all are."""
    members = []
    for name, cells in columns.items():
        distinct = trimmed(cells).dictionary_encode()
        written = [f", {json.dumps({name: text}, ensure_ascii=False)[1:-1]}" for text in distinct.dictionary.tolist()]
        members.append(pa.array(written, pa.string()).take(distinct.indices).fill_null(""))
    joined = pc.binary_join_element_wise(*members, "}", "")
    return pc.if_else(pc.equal(joined, "}"), NO_TEXT, pc.binary_replace_slice(joined, 0, 2, "{"))
