"""Describes blocks as one `Dataset`, so that they can be saved as one without being joined in memory."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from shortlist.models.blocks.data import DataBlocks
from shortlist.models.dataset import Dataset
from shortlist.models.storage import Pieces, SparsePieces


def joined_fields(data: DataBlocks) -> dict[str, Any]:
    """The fields that have an entry for each user or each pair."""

    def pieces(field: str, length: int) -> Pieces:
        return Pieces(attrgetter(field)(data.nobody).dtype, length, partial(_of_each_block, data, field))

    def matrix(name: str, per_user: np.ndarray) -> SparsePieces:
        length = int(per_user.sum())
        indptr = np.append(0, np.cumsum(per_user)).astype(np.int32 if length < 2**31 else np.int64)
        parts = pieces(f"{name}.data", length), pieces(f"{name}.indices", length), indptr
        return SparsePieces(parts, (data.n_users, data.n_items))

    per_user = data.blocks.joined(_history_per_user)
    counts, same = matrix("counts", data.per_user), np.array_equal(per_user, data.per_user)
    names = [name for name in ("rating", "amount", "time") if getattr(data.nobody, name) is not None]
    fields: dict[str, Any] = {name: pieces(name, data.n_pairs) for name in names}
    if "time" in fields:
        fields["history_time"] = fields["time"] if same else pieces("history_time", int(per_user.sum()))
    history = counts if same else matrix("history", per_user)
    return fields | {"user_ids": data.user_ids, "counts": counts, "history": history}


def _of_each_block(data: DataBlocks, field: str) -> Iterator[np.ndarray]:
    return (attrgetter(field)(block.get()) for block in data.blocks.held)


def _history_per_user(data: Dataset) -> np.ndarray:
    return np.diff(data.history.indptr)
