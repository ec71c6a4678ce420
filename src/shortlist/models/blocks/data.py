"""A `Dataset` in blocks of users, with the facts about the whole of it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from shortlist.models.blocks.events import SAMPLED_TIMES, EventBlocks
from shortlist.models.blocks.matrices import stacked
from shortlist.models.blocks.ratings import RatingFacts
from shortlist.models.blocks.tasks import Blocks
from shortlist.models.dataset import Dataset, known_among
from shortlist.models.events import NO_TIME, Events
from shortlist.models.kernels.sparse.entries import pattern
from shortlist.models.policy import Policy


@dataclass(frozen=True)
class DataBlocks:
    blocks: Blocks[Dataset]
    """A block's own `popularity` and `known_items` are about its users alone."""
    nobody: Dataset
    """The same data with no users: the items, the policy, and which columns there are."""
    source: EventBlocks | None = None
    """The events behind several blocks. A single block has its own."""

    @classmethod
    def of(cls, data: Dataset | Self) -> Self:
        if not isinstance(data, Dataset):
            return data
        return cls(Blocks.single(data, data.n_users), data.of_users(np.empty(0, np.int64)))

    @classmethod
    def under(cls, policy: Policy, events: EventBlocks) -> Self:
        """As `Dataset.under`."""
        if len(events.blocks) == 1:
            return cls.of(Dataset.under(policy, events.whole()))
        frame = events.frame
        now = NO_TIME if frame.time is None else max(events.each(_last_time))
        nobody = _resolved(policy, now, None, replace(frame, user_ids=pa.array([], frame.user_ids.type)))
        common = np.ones(frame.n_items, bool)
        while True:  # dropping an item can take users under their minimum, and so other items under theirs
            data = cls(events.map(partial(_resolved, policy, now, common)), nobody, events)
            common = data.popularity >= policy.min_per_item
            if not data.popularity[~common].any():
                return data

    def of_first_items(self, count: int) -> Self:
        """As `Dataset.of_first_items`. The events behind several blocks stay as they are."""
        if count == self.n_items:
            return self
        narrow = methodcaller("of_first_items", count)
        return replace(self, blocks=self.blocks.map(narrow), nobody=narrow(self.nobody))

    @property
    def is_whole(self) -> bool:
        return self.source is None

    @cached_property
    def whole(self) -> Dataset:
        """All of it, in this process."""
        if self.source is None:
            return self.blocks.held[0].get()
        return Dataset.under(self.nobody.policy, self.source.whole())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "whole"}

    @property
    def user_ids(self) -> pa.Array:
        return self.whole.user_ids if self.source is None else self.source.frame.user_ids

    @property
    def n_users(self) -> int:
        return self.blocks.spans[-1].stop

    @property
    def n_items(self) -> int:
        return self.nobody.n_items

    @cached_property
    def n_pairs(self) -> int:
        return int(self.per_user.sum())

    @cached_property
    def per_user(self) -> np.ndarray:
        """The number of each user's pairs."""
        return self.blocks.joined(_pairs_per_user)

    @cached_property
    def popularity(self) -> np.ndarray:
        return self.blocks.total(attrgetter("popularity"))

    @cached_property
    def known_items(self) -> np.ndarray:
        return known_among(self.popularity, self.nobody.catalogue)

    @cached_property
    def ratings(self) -> RatingFacts:
        if self.nobody.rating is None:
            return RatingFacts.none(self.n_users, self.n_items)
        return RatingFacts.merged(part.get() for part in self.blocks.map(RatingFacts.of).held)

    def times(self) -> np.ndarray:
        """The pairs' times, or an even sample of them."""
        step, before = -(-self.n_pairs // SAMPLED_TIMES), np.append(0, np.cumsum(self.per_user))
        return self.blocks.joined(
            _some_times, [slice(-before[span.start] % step, None, step) for span in self.blocks.spans]
        )

    def pattern(self) -> csr_array:
        """Who has what, in this process, at five bytes a pair."""
        return stacked([pattern(block.get().counts) for block in self.blocks.held])


def _last_time(events: Events) -> int:
    return NO_TIME if events.time is None else int(events.time.max(initial=NO_TIME))


def _resolved(policy: Policy, now: int, common: np.ndarray | None, events: Events) -> Dataset:
    return replace(Dataset.under(policy, events, now, common), events=None)


def _pairs_per_user(data: Dataset) -> np.ndarray:
    return np.diff(data.counts.indptr)


def _some_times(data: Dataset, places: slice) -> np.ndarray:
    return np.empty(0, np.int64) if data.time is None else data.time[places]
