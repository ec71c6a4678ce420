"""A `Dataset` as the fields of a saved model. Stored buckets are saved one at a time, and load as one."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.policy import Policy
from shortlist.models.signals.open_signals import Signals
from shortlist.models.storage import Pieces, SparsePieces


def to_fields(data: Dataset) -> dict[str, Any]:
    """All but the events. `interest` is there for a refresh, which does not read the pairs."""
    saved = {field.name: getattr(data, field.name) for field in fields(data) if field.name != "stored"}
    saved |= {"events": None, "all_events": None, "policy": asdict(data.policy)}
    if data.signals is not None:
        saved |= {"signals": dict(vars(data.signals)), "interest": data.interest}
    return saved if data.stored is None else saved | _pairs_in_pieces(data)


def from_fields(saved: dict[str, Any]) -> Dataset:
    saved = saved if "history" in saved else _with_history(**saved)
    saved = saved | {"policy": Policy(**saved["policy"])}
    if saved.pop("interest", None) is not None:
        saved["signals"] = Signals(**saved["signals"])
    return Dataset(**saved)


def _pairs_in_pieces(data: Dataset) -> dict[str, Any]:
    def pieces(field: str, length: int) -> Pieces:
        return Pieces(attrgetter(field)(data).dtype, (length,), partial(_of_each_bucket, data, field))

    def matrix(name: str, per_user: np.ndarray) -> SparsePieces:
        length = int(per_user.sum())
        indptr = np.append(0, np.cumsum(per_user)).astype(np.int32 if length < 2**31 else np.int64)
        parts = pieces(f"{name}.data", length), pieces(f"{name}.indices", length), indptr
        return SparsePieces(parts, (data.n_users, attrgetter(name)(data).shape[1]))

    per_user = data.buckets.map(partial(_row_sizes, "history")).concatenate()
    counts, same = matrix("counts", data.per_user), np.array_equal(per_user, data.per_user)
    names = [name for name in ("rating", "amount", "time") if getattr(data, name) is not None]
    saved: dict[str, Any] = {name: pieces(name, data.n_pairs) for name in names}
    if "time" in saved:
        saved["history_time"] = saved["time"] if same else pieces("history_time", int(per_user.sum()))
    if data.signals is not None:
        sizes = data.buckets.map(partial(_row_sizes, "signals.counts")).concatenate()
        time = None if data.signals.time is None else pieces("signals.time", int(sizes.sum()))
        saved["signals"] = {"counts": matrix("signals.counts", sizes), "time": time, "types": data.signals.types}
    return saved | {"counts": counts, "history": counts if same else matrix("history", per_user)}


def _of_each_bucket(data: Dataset, field: str) -> Iterator[np.ndarray]:
    return map(attrgetter(field), data.buckets)


def _row_sizes(matrix: str, data: Dataset) -> np.ndarray:
    return np.diff(attrgetter(matrix)(data).indptr)


def _with_history(seen: csr_array, **data: Any) -> dict[str, Any]:
    """The fields of a `Dataset` from those that the first release saved, with `seen` in place of `history`.

    A seen pair that was not learnt from is taken as refunded, which keeps it off the lists as before.
    """
    history = csr_array(seen.astype(bool) + 2 * data["counts"].astype(bool).astype(np.float32))
    learnt, times = history.data >= 2, None
    history.data[:] = 0
    history.data[learnt] = data["counts"].data
    if data["time"] is not None:
        times = np.zeros(history.nnz, np.int64)
        times[learnt] = data["time"]
    return data | {"history": history, "history_time": times}
