"""Types of event under their stored names, and what they mean for the amounts beside them."""

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.events import USUAL_TYPES, type_name
from shortlist.readers.table import to_mask, trimmed

_UNPAID = [name for name, usual in USUAL_TYPES.items() if usual.role != "target"]


def parse_types(cells: pa.Array) -> pa.Array:
    """Null where blank."""
    distinct = trimmed(cells).dictionary_encode()
    return pa.array(map(type_name, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)


def amounts_paid(amounts: pa.Array, types: pa.Array) -> pa.Array:
    """The price beside a view was not paid, and a refund is negative: one unit, if it has no amount."""
    amounts = pc.if_else(pc.is_in(types, pa.array(_UNPAID)), None, amounts)
    returned = pc.subtract(0.0, pc.abs(amounts)).fill_null(-1.0)
    return pc.if_else(to_mask(pc.equal(types, "refund")), returned, amounts)
