"""Split files and similarity files, in the forms that the PREA toolkit reads."""

from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError
from shortlist.evaluation.splits.folds import TEST
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events

MAX_SIMILARITY_ROWS = 20_000
"""The file is a full square, so this many rows already take from 0.8 to 2.4 GB."""
VALUES_PER_WRITE = 1_000_000


def write_split_file(events: Events, fold: np.ndarray, path: Path) -> None:
    """A line for each pair with a target in the test part: the user's id, a tab and the item's id."""
    in_test = (fold == TEST) & events.is_target
    user, item = events.user[in_test], events.item[in_test]
    first = (np.diff(user, prepend=-1) != 0) | (np.diff(item, prepend=-1) != 0)
    user, item = user[first], item[first]
    user_ids, item_ids = (ids.cast(pa.string()) for ids in (events.user_ids, events.item_ids))
    for ids, codes in ((user_ids, user), (item_ids, item)):
        if pc.match_substring_regex(ids, r"[\t\r\n]").to_numpy(zero_copy_only=False)[codes].any():
            raise InputError("An id holds a tab or a line break, which a split file cannot. Export the table 'splits'.")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for start in range(0, len(user), VALUES_PER_WRITE):
            rows = slice(start, start + VALUES_PER_WRITE)
            lines = pc.binary_join_element_wise(user_ids.take(user[rows]), item_ids.take(item[rows]), "\t")
            file.write("\n".join(lines.to_pylist()) + "\n")


def write_similarity_file(data: Dataset, side: Literal["user", "item"], path: Path) -> pa.Array:
    """The cosine between every two users or items, times 10,000 and truncated. Returns the id of each line.

    Cosines are of ratings, or of purchase counts where there are none. Lines and columns go by number
    where all ids are whole numbers, so that line k is id k if ids run from 1, and otherwise by text.
    """
    if side not in ("user", "item"):
        raise InputError(f"A similarity file is for 'user' or 'item', not '{side}'.")
    ids = (data.user_ids if side == "user" else data.item_ids).cast(pa.string())
    if len(ids) > MAX_SIMILARITY_ROWS:
        raise InputError(
            f"A similarity file has a cell for every two {side}s, and is limited to {MAX_SIMILARITY_ROWS:,} of them; "
            f"the data has {len(ids):,}. Use a sample of the data."
        )
    texts = ids.to_pylist()
    numeric = all(text.isdecimal() for text in texts)
    order = np.array(sorted(range(len(ids)), key=lambda at: (numeric * len(texts[at].lstrip("0")), texts[at])), int)
    matrix = (data.ratings if data.ratings.nnz else data.counts).astype(np.float64)
    vectors = (matrix if side == "user" else matrix.T.tocsr())[order]
    norms, columns = np.sqrt(vectors.multiply(vectors).sum(axis=1)), vectors.T.tocsr()
    norms[norms == 0] = 1
    step = max(VALUES_PER_WRITE // max(len(ids), 1), 1)
    with path.open("w", encoding="ascii", newline="\n") as file:
        for start in range(0, len(ids), step):
            rows = slice(start, start + step)
            cosines = (vectors[rows] @ columns).toarray() / norms[rows, None] / norms
            # The margin keeps a cosine of exactly 1 from being truncated to 9999 by rounding.
            file.write(_as_lines((cosines * (10_000 + 1e-8)).astype(np.int32)))
    return ids.take(order)


def _as_lines(cells: np.ndarray) -> str:
    """A line for each row of whole numbers, with a tab after each number."""
    rows = pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), cells.shape[1]).cast(pa.list_(pa.string()))
    return "".join(f"{line}\t\n" for line in pc.binary_join(rows, "\t").to_pylist())
