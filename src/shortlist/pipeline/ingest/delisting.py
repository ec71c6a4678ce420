"""What becomes of the known items that a file of the catalogue omits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.pipeline.ingest.ledger import Load
from shortlist.storage.lake import Lake

_LOOKS_WHOLE = 0.7  # of the listed items
_MOST_DELISTED = 0.5


def check_omissions(lake: Lake, named: pa.ChunkedArray, load: Load, *, is_snapshot: bool, insist: bool) -> None:
    """Refuse a snapshot that looks cut short, and point out an update that looks like a snapshot."""
    stored = lake.get("items")
    listed = stored["item_id"].filter(_is_listed(stored))
    omitted = listed.filter(~_is_named(listed, named))
    if not len(omitted):
        return
    share, counts = len(omitted) / len(listed), f"{len(omitted):,} of the {len(listed):,} listed items"
    if is_snapshot and share > _MOST_DELISTED and not insist:
        remedy = "If that is right, use --items FILE --reload"
        load.turn_away("refused", f"{load.file} was refused: as a snapshot it would delist {counts}. {remedy}.")
    elif not is_snapshot and share <= 1 - _LOOKS_WHOLE:
        load.details.warnings.append(
            f"it looks like the whole catalogue, but omits {counts}, such as {omitted[0]}. They can still be "
            'recommended. To delist what a file omits, set mode = "snapshot" under [items] and name the file again'
        )


def delist_omitted(lake: Lake, named: pa.ChunkedArray, load: Load) -> int:
    """Delist the items that a snapshot omits, and count them. Their rows stay, for the titles in reasons."""
    stored = lake.get("items")
    was_listed, is_named = _is_listed(stored), _is_named(stored["item_id"], named)
    if (leaving := was_listed & ~is_named).any():
        columns = dict(zip(stored.column_names, stored.columns, strict=True))
        changes = {"listed": was_listed & is_named, "batch": np.where(leaving, load.batch, stored["batch"].to_numpy())}
        lake.put("items", pa.table(columns | changes))
    # A run that crashed before it could say so may have delisted some under this very batch.
    return int((leaving | (~was_listed & (stored["batch"].to_numpy() == load.batch))).sum())


def _is_listed(items: pa.Table) -> np.ndarray:
    """The table gains its column `listed` when an item is first delisted."""
    return items["listed"].to_numpy() if "listed" in items.column_names else np.ones(len(items), bool)


def _is_named(ids: pa.ChunkedArray, named: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.is_in(ids, named.combine_chunks()).to_numpy(), bool)
