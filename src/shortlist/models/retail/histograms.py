"""Histograms of each customer's purchases over weekdays, postcode sectors, categories and businesses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME, Events, encode, sorted_ids
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.entries import as_shares, per_entry, row_sums

Measure = Literal["count", "spend"]

TOP_BUSINESSES = 100
DIMENSIONS = ("weekday", "postcode_sector", "category", "business")
FEATURES = pa.schema({"customer": pa.string(), **dict.fromkeys(DIMENSIONS, pa.map_(pa.string(), pa.float64()))})

_DAY = 86_400_000_000
_WEEKDAYS = pa.array(list("1234567"))  # from Monday, in UTC
_BRITISH_POSTCODE = r"^([A-Z]{1,2}\d[A-Z\d]?)(\d[A-Z]{2})$"


@dataclass(frozen=True)
class Histogram:
    """Each user's shares over the labels of one dimension."""

    labels: pa.Array
    shares: csr_array
    """Users by labels. A row sums to 1, or is empty if the data does not say."""

    def under(self, labels: pa.Array) -> csr_array:
        """The shares with a column for each of some other labels."""
        return _regrouped(self.shares, self.labels, labels)


@dataclass(frozen=True)
class StoredHistograms:
    """A table of `FEATURES` that was computed earlier, and the settings that it was computed with."""

    read: Callable[[], pa.Table]
    by: Measure
    top: int
    in_utc: bool = True
    """Whether its weekdays are those of UTC, as a model's are."""

    def usable(self, by: Measure, top: int) -> set[str]:
        """The dimensions that are the same under a model's settings."""
        differs = {"weekday": not self.in_utc, "business": top != self.top}
        return {name for name in DIMENSIONS if by == self.by and not differs.get(name)}


class HistogramModel:
    """A mixin for models that can be fitted on stored histograms."""

    def use_histograms(self, stored: StoredHistograms | None) -> None:
        """Give the next `fit` the histograms of exactly the events that it learns from."""
        self._stored_histograms = stored

    def take_histograms(self) -> StoredHistograms | None:
        """What `use_histograms` gave, once only, so that it never serves a fit on other events."""
        return vars(self).pop("_stored_histograms", None)


def histograms(
    data: Dataset, by: Measure = "count", top: int = TOP_BUSINESSES, stored: StoredHistograms | None = None
) -> dict[str, Histogram]:
    """One histogram for each of `DIMENSIONS`. A user's rows depend on that user's events alone.

    `business` keeps each user's `top` largest shares, which are not scaled up again. Whatever `stored` has under
    the same settings is read and not computed.
    """
    of_item = {"postcode_sector": _sectors(_detail(data, "postcode")), "category": _detail(data, "category")}
    labels = {"weekday": _WEEKDAYS, **{name: _distinct(each) for name, each in of_item.items()}}
    labels["business"] = data.item_ids
    shares = {}
    if stored and (usable := stored.usable(by, top)):
        table = stored.read()
        rows = table.take(pc.index_in(data.user_ids, table["customer"].combine_chunks()))
        shares = {name: _from_maps(rows[name].combine_chunks(), labels[name]) for name in usable}
    if missing := [name for name in DIMENSIONS if name not in shares]:
        wallet = wallets(data, by)
        for name in missing:
            if name in of_item:
                shares[name] = _by_label(wallet, of_item[name], labels[name])
            else:
                shares[name] = _weekdays(data, wallet, by) if name == "weekday" else largest(wallet, top)
    return {name: Histogram(labels[name], shares[name]) for name in DIMENSIONS}


def histogram_table(events: Events, by: Measure = "count", top: int = TOP_BUSINESSES) -> pa.Table:
    """The `FEATURES` of some users, from all of their events."""
    data = Dataset.from_events(events)
    maps = [
        pa.MapArray.from_arrays(each.shares.indptr, each.labels.take(each.shares.indices), each.shares.data)
        for each in histograms(data, by, top).values()
    ]
    return pa.table([data.user_ids, *maps], schema=FEATURES)


def wallets(data: Dataset, by: Measure = "count") -> csr_array:
    """Each business's share of each user's purchases or spending, net of refunds, in the pattern of `data.counts`.

    The purchases of a user who is not known to have spent anything are counted instead.
    """
    values = data.counts.data.astype(np.float64)
    if by == "spend" and data.amount is not None:
        spent = data.amount.clip(min=0).astype(np.float64)
        values = np.where(per_entry(data.counts, row_sums(data.counts, spent)) > 0, spent, values)
    return as_shares(data.matrix(values))


def largest(matrix: csr_array, count: int) -> csr_array:
    """A copy with each row's `count` largest positive values. Ties go to the lower column."""
    kept = matrix.copy()
    _zero_the_smallest(kept.indptr, kept.data, count)
    kept.eliminate_zeros()
    return kept


def _detail(data: Dataset, name: str) -> pa.Array:
    if data.catalogue is None or name not in data.catalogue.column_names:
        return pa.nulls(data.n_items, pa.string())
    return data.catalogue[name].cast(pa.string()).combine_chunks()


def _sectors(postcodes: pa.Array) -> pa.Array:
    """A postcode less its last two characters, however it was spaced: `AB1 2` for `ab12cd`."""
    compact = pc.replace_substring_regex(pc.utf8_upper(postcodes), r"[\s\pZ]+", "")
    return pc.utf8_slice_codeunits(pc.replace_substring_regex(compact, _BRITISH_POSTCODE, r"\1 \2"), 0, -2)


def _distinct(label_of_item: pa.Array) -> pa.Array:
    return sorted_ids(label_of_item.filter(pc.not_equal(label_of_item, "")))


def _from_maps(maps: pa.MapArray, labels: pa.Array) -> csr_array:
    """A row for each map from label to share."""
    entries = (maps.items.to_numpy(), encode(maps.keys, labels), maps.offsets.to_numpy())
    return csr_array(entries, shape=(len(maps), len(labels))).sorted_indices()


def _by_label(wallet: csr_array, label_of_item: pa.Array, labels: pa.Array) -> csr_array:
    sums = _regrouped(wallet, label_of_item, labels)
    sums.sort_indices()
    return as_shares(sums)


def _regrouped(matrix: csr_array, label_of_column: pa.Array, labels: pa.Array) -> csr_array:
    """The sum of the columns under each of `labels`. A column with any other label is dropped."""
    codes = encode(label_of_column, labels)
    columns = np.flatnonzero(codes >= 0).astype(np.int32)
    return matrix @ csr_array((np.ones(len(columns)), (columns, codes[columns])), shape=(len(codes), len(labels)))


def _weekdays(data: Dataset, wallet: csr_array, by: Measure) -> csr_array:
    events, sums = data.events, np.zeros((data.n_users, len(_WEEKDAYS)))
    if events is not None and events.time is not None:
        amount = np.zeros(len(events)) if events.amount is None else np.nan_to_num(events.amount)
        pairs = (wallet.indptr, wallet.indices, wallet.data)
        _spread_over_days(*pairs, events.user, events.item, events.time, amount, by == "spend", sums)
    return as_shares(csr_array(sums))


@kernel
def _spread_over_days(
    indptr: np.ndarray,
    indices: np.ndarray,
    shares: np.ndarray,
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    amount: np.ndarray,
    by_spend: bool,
    sums: np.ndarray,
) -> None:
    """Divide each pair's net share among the days of its purchases, so that a refund's own day does not count."""
    at = 0
    for row in range(len(indptr) - 1):
        for pair in range(indptr[row], indptr[row + 1]):
            while user[at] != row or item[at] != indices[pair]:
                at += 1
            first, purchases, spent = at, 0, 0.0
            while at < len(user) and user[at] == row and item[at] == indices[pair]:
                purchases, spent = purchases + (amount[at] >= 0), spent + max(amount[at], 0.0)
                at += 1
            for event in range(first, at):
                if amount[event] >= 0 and time[event] != NO_TIME:
                    part = amount[event] / spent if by_spend and spent > 0 else 1 / purchases
                    sums[row, (time[event] // _DAY + 3) % 7] += shares[pair] * part  # 1970 began on a Thursday


@kernel
def _zero_the_smallest(indptr: np.ndarray, values: np.ndarray, count: int) -> None:
    for row in range(len(indptr) - 1):
        own = values[indptr[row] : indptr[row + 1]]
        if len(own) > count:
            own[np.argsort(-own, kind="mergesort")[count:]] = 0
