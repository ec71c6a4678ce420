"""Checks on the ids and codes that callers give."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError

type Ids = Sequence[str] | pa.Array | pa.ChunkedArray


def as_codes(codes: np.ndarray, count: int) -> np.ndarray:
    """The kernels check no bounds, so this does."""
    codes = np.asarray(codes, np.int64)
    if len(codes) and not (codes.min() >= -1 and codes.max() < count):
        raise IndexError(f"codes run from -1 to {count - 1}")
    return codes


def as_text(ids: Ids) -> pa.Array | pa.ChunkedArray:
    if isinstance(ids, str):
        raise InputError("Give the ids as a list, even if there is only one.")
    if not isinstance(ids, pa.Array | pa.ChunkedArray):
        try:
            ids = pa.array(ids, from_pandas=True)
        except pa.ArrowException, OverflowError:  # its message would quote an id
            raise InputError("The ids are of mixed or unusual types. Give them all as text.") from None
    if ids.null_count:
        raise InputError(f"An id is missing in {ids.null_count} of the rows. Fill them in or leave them out.")
    return ids.cast(pa.string())
