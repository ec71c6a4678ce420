"""Which lists each customer gets, and which items those may hold: by purpose, by group of items and by place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from shortlist.config.lists import WITH_OWN_ITEMS, ListSettings, Purpose, column_name
from shortlist.errors import InputError
from shortlist.models.dataset import Dataset
from shortlist.models.events import encode, sorted_ids
from shortlist.models.reasons import had_before
from shortlist.models.recommender import Recommender
from shortlist.models.rules.item_columns import item_column


class ScopePart(NamedTuple):
    """Some customers, and a recommender that keeps to the items of one list of theirs."""

    rows: np.ndarray
    """The customers' positions among those asked for."""
    recommender: Recommender
    group: str | None
    in_group: np.ndarray | None
    """A mask of the group's item codes."""


MOST_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class Scope:
    """A list's `purpose`, `per` and `within`, by id. A *place* is a value of `within`, such as a store or a country."""

    purpose: Purpose = "discover"
    groups: pa.Table | None = None
    """`item_id`, and the column that `per` names. Each of its values has a list."""
    sold: pa.Table | None = None
    """`within, item_id`: what each place sells."""
    customers: pa.Table | None = None
    """`user_id, within`. It holds raw attributes, so it is never saved."""
    is_observed: bool = False
    """Whether `sold` comes from the events, and not from the item table."""
    buyers: Mapping[str, int] = field(default_factory=dict)
    """For each place that `sold` was observed in, how many customers bought there."""

    @property
    def lists_each(self) -> int:
        """How many lists a customer has at most."""
        return 1 if self.groups is None else len(pc.unique(self.groups[1]))

    def places_of(self, user_ids: pa.Array) -> pa.Array:
        """Each customer's place, or null."""
        if self.customers is None:
            return pa.nulls(len(user_ids), pa.string())
        rows = encode(user_ids, self.customers["user_id"].combine_chunks())
        return self.customers["within"].combine_chunks().take(pa.array(rows, mask=rows < 0))

    def without_customers(self) -> Self:
        return replace(self, customers=None)

    def shareable(self, k: int) -> Self:
        """What may leave the restricted tables. What a place of under `k` buyers sells is what they bought."""
        if not self.is_observed or self.sold is None:
            return self.without_customers()
        large = pa.array([place for place, count in self.buyers.items() if count >= k], pa.string())
        return replace(self, sold=self.sold.filter(pc.is_in(self.sold["within"], large)), customers=None, buyers={})

    def known_from(self, data: Dataset) -> Self:
        """The scope for a hold-out. An item must not count as sold in a place because of a held-out purchase there."""
        if not self.is_observed or self.sold is None:
            return self
        places = sorted_ids(self.sold["within"])
        codes = encode(self.places_of(data.user_ids), places)
        by_bucket = [codes[span] for span in data.buckets.spans]
        bought = data.buckets.map(partial(_bought_in, len(places)), by_bucket).sum().tocoo()
        pairs = pa.table({"within": places.take(bought.row), "item_id": data.item_ids.take(bought.col)})
        return replace(self, sold=self.sold.join(pairs, pairs.column_names, join_type="left semi"))

    def parts(self, recommender: Recommender, places: pa.Array) -> Iterator[ScopePart]:
        """Divide the lists of customers who are in these places. One whose place is null may be given any item."""
        item_ids, own_items = recommender.data.item_ids, self.purpose == "again"
        names, group_of = self._coded_groups(item_ids)
        for rows, is_sold in self._assortments(item_ids, places):
            for code, name in enumerate(names):
                narrowed = recommender.narrowed(is_sold & (in_group := group_of == code), own_items=own_items)
                yield ScopePart(rows, narrowed, name, None if name is None else in_group)

    def recommend(self, part: ScopePart, user_ids: pa.Array, n: int) -> pa.Table:
        """As `Recommender.recommend`, for the customers of a part. With groups, a last column says which it is."""
        rows = part.recommender.recommend(user_ids, n)
        if self.purpose in WITH_OWN_ITEMS:
            rows = _with_repeats_explained(rows, part.recommender.data)
        if self.groups is not None:
            rows = rows.append_column(self.groups.column_names[1], pa.repeat(pa.scalar(part.group), len(rows)))
        return rows

    def lists(self, recommender: Recommender, user_ids: pa.Array, places: pa.Array, n: int) -> pa.Table:
        """All the lists of some distinct customers."""
        parts = self.parts(recommender, places)
        return pa.concat_tables([self.recommend(part, user_ids.take(part.rows), n) for part in parts])

    def state(self) -> dict[str, Any]:
        """What `storage` saves with a model."""
        return {"purpose": self.purpose, "groups": self.groups, "sold": self.sold}

    def fingerprint(self) -> str:
        tables = [table for table in (self.groups, self.sold, self.customers) if table is not None]
        rows = [table.sort_by([(name, "ascending") for name in table.column_names]).to_pydict() for table in tables]
        return sha256(repr((self.purpose, rows)).encode()).hexdigest()

    def _coded_groups(self, item_ids: pa.Array) -> tuple[list[str | None], np.ndarray]:
        """The groups' names, and each item's code among them or -1. Without groups, all items are in one."""
        if self.groups is None:
            return [None], np.zeros(len(item_ids), np.int32)
        names = sorted_ids(self.groups[1])
        rows = encode(item_ids, self.groups["item_id"].combine_chunks())
        return names.to_pylist(), np.append(encode(self.groups[1], names), -1)[rows]

    def _assortments(self, item_ids: pa.Array, places: pa.Array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For no place and then for each one, the positions that have it, and a mask of the items that it sells."""
        is_anywhere = np.asarray(places.is_null()) | (self.sold is None)
        yield np.flatnonzero(is_anywhere), np.ones(len(item_ids), bool)
        if self.sold is None:
            return
        names = sorted_ids(places.drop_null())
        members = _pattern(encode(places, names), np.arange(len(places)), (len(names), len(places)))
        pairs = encode(self.sold["within"], names), encode(self.sold["item_id"], item_ids)
        sold = _pattern(*pairs, (len(names), len(item_ids)))
        for code in range(len(names)):
            yield members[code : code + 1].indices, sold[code : code + 1].toarray()[0]


def _with_repeats_explained(rows: pa.Table, data: Dataset) -> pa.Table:
    """An item that the customer has had is its own reason."""
    users, items = encode(rows["user_id"], data.user_ids), encode(rows["item_id"], data.item_ids)
    is_repeat, known = np.zeros(len(rows), bool), np.flatnonzero(users >= 0)
    if len(known):
        is_repeat[known] = data.history[users[known], items[known]] > 0
    for name, value in {"reason": had_before(data), "because_item_id": None}.items():
        column = pc.if_else(pa.array(is_repeat), pa.scalar(value, pa.string()), rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _bought_in(count: int, data: Dataset, places: np.ndarray) -> csr_array:
    had = data.history.tocoo()
    return _pattern(places[had.row], had.col, (count, data.n_items))


def _pattern(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A matrix that is true for these pairs, but those with a -1."""
    real = (rows >= 0) & (columns >= 0)
    return csr_array((np.ones(np.count_nonzero(real), bool), (rows[real], columns[real])), shape=shape)


def build_scope(settings: ListSettings, item_ids: pa.Array, catalogue: pa.Table | None) -> Scope | None:
    """The scope of a `purpose` and of `per`, if the list needs one. `catalogue` has a row for each of `item_ids`."""
    if not settings.per:
        return Scope(settings.purpose) if settings.within or settings.purpose in WITH_OWN_ITEMS else None
    values = item_column(catalogue, settings.per, "per")
    scope = Scope(settings.purpose, pa.table({"item_id": item_ids, column_name(settings.per): values}).drop_null())
    if not 0 < scope.lists_each <= MOST_GROUPS:
        raise InputError(
            f"per: the column '{settings.per}' has {scope.lists_each:,} values, and each customer can have from 1 to "
            f"{MOST_GROUPS:,} lists. Name a column of broader groups."
        )
    return scope
