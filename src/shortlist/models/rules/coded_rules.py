"""Business rules translated to the integer codes of one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from shortlist.config.rules import Pin
from shortlist.models.events import encode, sorted_ids
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.variety import Variety


@dataclass(frozen=True)
class CodedRules:
    """Rules by code. Categories and families are both *groups*: sets of items with a cap on each list."""

    eligible: np.ndarray
    """A mask of the items that may be on a list."""
    denied: np.ndarray
    """A mask of the items that may not be given as a reason either."""
    groups: np.ndarray
    """For each item, its group of each kind that is limited, or -1."""
    room: np.ndarray
    """For each group, how many of its items a list may hold."""
    members: csr_array
    """Groups by items."""
    has_families: bool
    """If so, they are the last column of `groups`."""
    excluded_users: pa.Array
    excluded: csr_array
    """A row of items for each of `excluded_users`."""
    new: np.ndarray
    """A mask of the new items, if a rule is about them."""
    new_ranks: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    pins: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """Rows of an eligible item and its rank, by rank. An item that is pinned twice has the better rank."""
    boosts: np.ndarray | None = None
    """Each item's factor."""
    variety: Variety = field(default_factory=Variety.unlimited)

    @classmethod
    def of(cls, rules: Rules | None, item_ids: pa.Array) -> Self:
        count, none = len(item_ids), np.empty(0, np.int32)
        if rules is None:
            empty, groups = _pattern(none, none, (0, count)), np.empty((count, 0), np.int32)
            denied = np.zeros(count, bool)
            return cls(~denied, denied, groups, none, empty, False, pa.array([], pa.string()), empty, denied)
        kinds = {"category": rules.settings.max_per_category, "family": 1 if rules.settings.family else None}
        columns, room = {}, none
        for kind, most in kinds.items():
            if most:
                coded = rules.detail(kind, item_ids).dictionary_encode()
                codes = coded.indices.fill_null(-1).to_numpy()
                columns[kind] = np.where(codes < 0, codes, codes + len(room))
                room = np.append(room, np.full(len(coded.dictionary), most, np.int32))
        groups = np.column_stack([np.empty((count, 0), np.int32), *columns.values()])
        users = sorted_ids(rules.exclusions["user_id"])
        pairs = encode(rules.exclusions["user_id"], users), encode(rules.exclusions["item_id"], item_ids)
        settings, details = rules.settings, rules.details.column_names
        eligible, variety = np.asarray(rules.eligible(item_ids)), Variety.unlimited()
        if "terms" in details:
            variety = Variety.of(rules.detail("terms", item_ids), rules.detail("weights", item_ids), settings.max_alike)
        return cls(
            eligible,
            np.asarray(rules.denied(item_ids)),
            groups,
            room,
            _pattern(groups.ravel(), np.repeat(np.arange(count, dtype=np.int32), len(columns)), (len(room), count)),
            "family" in columns,
            users,
            _pattern(*pairs, (len(users), count)),
            np.asarray(rules.new(item_ids)) if "age" in details else np.zeros(count, bool),
            np.array(settings.new_item_ranks, np.int32),
            _pins(settings.pins, item_ids, eligible),
            np.asarray(rules.detail("boost", item_ids).fill_null(1)) if "boost" in details else None,
            variety,
        )

    @property
    def reach(self) -> float:
        """From how many list lengths down boosts can bring an item onto a list."""
        return 1.0 if self.boosts is None else float(self.boosts.max() / self.boosts.min())

    def excluded_rows(self, user_ids: pa.Array) -> np.ndarray | None:
        """Each user's row of `excluded`, or -1. None if nobody has one."""
        return encode(user_ids, self.excluded_users) if self.excluded.nnz else None

    def families_in(self, history: csr_array, rows: np.ndarray) -> csr_array:
        """For each of some rows of `history`, or -1, the families of its items."""
        places = np.flatnonzero(rows >= 0)
        had = history[rows[places]]
        shape = (len(rows), len(self.room))
        return _pattern(np.repeat(places, np.diff(had.indptr)), self.groups[had.indices, -1], shape)

    def full_groups(self, lists: np.ndarray) -> csr_array:
        """For each list, padded with -1, the groups that have no room left on it."""
        rows, places = np.nonzero(lists >= 0)
        groups = self.groups[lists[rows, places]]
        used = _pattern(np.repeat(rows, groups.shape[1]), groups.ravel(), (len(lists), len(self.room)))
        used.data[used.data < self.room[used.indices]] = 0
        used.eliminate_zeros()
        return used


def _pins(pins: Sequence[Pin], item_ids: pa.Array, eligible: np.ndarray) -> np.ndarray:
    pins, ranks = sorted(pins, key=lambda pin: pin.rank), dict[int, int]()
    codes = encode(pa.array([pin.item for pin in pins], pa.string()), item_ids) if pins else ()
    for code, pin in zip(codes, pins, strict=True):
        if code >= 0 and eligible[code]:
            ranks.setdefault(code, pin.rank)
    return np.array(list(ranks.items()), np.int32).reshape(-1, 2)


def _pattern(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """How often each pair comes, leaving out those with a -1."""
    real = (rows >= 0) & (columns >= 0)
    return csr_array((np.ones(np.count_nonzero(real), np.int32), (rows[real], columns[real])), shape=shape)
