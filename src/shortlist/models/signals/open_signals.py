"""The signals that still say something of a user and an item: those that no purchase or removal has followed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.config.events import Roles
from shortlist.models.event_columns import with_role
from shortlist.models.events import Events
from shortlist.models.kernels.sparse.entries import kept_only, per_entry, rows_and_places

_GLANCES = ("view", "click", "play")
"""The signals that do not take back a removal or a dislike."""


@dataclass(frozen=True)
class Signals:
    """An entry for each user, item and type. A pair that stands rejected has its negative entry and no other."""

    counts: csr_array
    """Users by items and types: the column is `item * len(types) + type`."""
    time: np.ndarray | None
    """Of each entry's last event."""
    types: Roles

    @classmethod
    def of(cls, events: Events) -> Self:
        kinds, width = events.columns["type"], len(events.types)
        is_first = (np.diff(events.user, prepend=-1) != 0) | (np.diff(events.item, prepend=-1) != 0)
        starts, pair = np.flatnonzero(is_first), np.cumsum(is_first, dtype=np.int32) - 1
        position = np.arange(len(events), dtype=np.int32)

        def last(types: np.ndarray) -> np.ndarray:
            """For each pair, the position of its last event of these types, or -1."""
            return np.maximum.reduceat(np.where(types[kinds], position, np.int32(-1)), starts)

        positive, is_glance = with_role(events.types, "signals"), np.isin([*events.types, ""], _GLANCES)
        target, negative = last(with_role(events.types, "target")), last(with_role(events.types, "negative"))
        is_rejected = negative > np.maximum(target, last(positive & ~is_glance))
        kept = positive[kinds] & ~is_rejected[pair] & (position > np.maximum(target, negative)[pair])
        kept[negative[is_rejected]] = True
        keys = pair[kept].astype(np.int64) * width + kinds[kept]
        order = np.argsort(keys, kind="stable")
        ends = np.flatnonzero(np.diff(keys[order], append=-1))
        latest = position[kept][order[ends]]
        indptr = np.append(0, np.cumsum(np.bincount(events.user[latest], minlength=events.n_users)))
        entries = np.diff(ends, prepend=-1).astype(np.float32), events.item[latest] * width + kinds[latest]
        counts = csr_array((*entries, indptr.astype(np.int32)), shape=(events.n_users, events.n_items * width))
        return cls(counts, None if events.time is None else events.time[latest], events.types)

    @property
    def n_items(self) -> int:
        return int(self.counts.shape[1]) // len(self.types)

    @property
    def items(self) -> np.ndarray:
        """The item of each entry."""
        return np.asarray(self.counts.indices // len(self.types))

    def of_users(self, users: np.ndarray) -> Self:
        rows, places = rows_and_places(self.counts, users)
        return replace(self, counts=rows, time=None if self.time is None else self.time[places])

    def where(self, kept: np.ndarray, n_items: int | None = None) -> Self:
        """The entries in a mask, which may cut the items down to the first so many."""
        counts = kept_only(self.counts, kept, None if n_items is None else n_items * len(self.types))
        return replace(self, counts=counts, time=None if self.time is None else self.time[kept])

    def of_type(self, name: str) -> Self:
        """The positive entries of one type. There are none if the data lacks it, or gives it another role."""
        code = list(self.types).index(name) if self.types.get(name) == "signals" else -1
        return self.where(self.counts.indices % len(self.types) == code)

    def positive(self) -> Self:
        return self.where(with_role(self.types, "signals")[self.counts.indices % len(self.types)])

    def negative(self) -> Self:
        return self.where(with_role(self.types, "negative")[self.counts.indices % len(self.types)])

    def pairs(self) -> csr_array:
        """Users by items, with the counts. A pair has an entry for each of its types, in the order of `time`."""
        return csr_array((self.counts.data, self.items, self.counts.indptr), shape=(self.counts.shape[0], self.n_items))

    def users_per_item(self) -> np.ndarray:
        items, users = self.items, per_entry(self.counts, np.arange(self.counts.shape[0], dtype=np.int32))
        is_first = (np.diff(users, prepend=-1) != 0) | (np.diff(items, prepend=-1) != 0)
        return np.bincount(items[is_first], minlength=self.n_items)
