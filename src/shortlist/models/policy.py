"""Which pairs are learnt from, and which may not be recommended again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.config.rules import Repeat, read_repeat
from shortlist.errors import InputError
from shortlist.models.events import NO_TIME, Events

DAY = 86_400_000_000


@dataclass(frozen=True)
class Policy:
    min_per_user: int = 1
    min_per_item: int = 1
    repeat: Repeat = "never"

    @classmethod
    def for_events(cls, events: Events, min_per_user: int, min_per_item: int, repeat: Repeat) -> Self:
        """The policy, if these events can follow it."""
        has_times = events.time is not None or not len(events)
        return cls(min_per_user, min_per_item).with_repeat(repeat, has_times=has_times)

    def with_repeat(self, repeat: Repeat, *, has_times: bool) -> Self:
        """The same minimum counts with another repeat policy, if the data can follow it."""
        try:
            repeat = read_repeat(repeat)
        except ValueError as error:
            raise InputError(f"'repeat' cannot be {repeat!r}: {error}.") from None
        if not isinstance(repeat, str) and not has_times:
            raise InputError(
                f'repeat = {repeat:g} needs times, and the data has none. Name the time column, or use "never" or '
                '"always".'
            )
        return replace(self, repeat=repeat)

    def learnt(self, pairs: csr_array, common: np.ndarray | None = None) -> np.ndarray:
        """A mask of the pairs that were not refunded, and whose user and item have enough such pairs.

        Where these are only some of the users, `common` is a mask of the items that have enough.
        """
        kept = pairs.data > 0
        if max(self.min_per_user, self.min_per_item) <= 1:
            return kept
        user, item = np.repeat(np.arange(pairs.shape[0], dtype=np.int32), np.diff(pairs.indptr)), pairs.indices
        while True:  # dropping a user can take an item under its minimum, and the reverse
            enough_items = np.bincount(user[kept], minlength=pairs.shape[0]) >= self.min_per_user
            per_item = np.bincount(item[kept], minlength=pairs.shape[1])
            enough_users = per_item >= self.min_per_item if common is None else common
            still_kept = kept & enough_items[user] & enough_users[item]
            if np.array_equal(still_kept, kept):
                return kept
            kept = still_kept

    def excluded(self, counts: np.ndarray, time: np.ndarray | None, now: int) -> np.ndarray:
        """A mask of the pairs not to recommend. One without a time may be recent, so days never release it."""
        if self.repeat == "always":
            return np.asarray(counts == 0)
        if isinstance(self.repeat, str) or time is None or now == NO_TIME:
            return np.ones(len(counts), bool)
        return np.asarray((counts == 0) | (time == NO_TIME) | (time > now - round(self.repeat * DAY)))
