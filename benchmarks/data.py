"""Generated ratings with long tails and tastes to learn, and a part held out to measure quality on."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events

GENRES = 40
HELD_OUT = 0.1


@dataclass(frozen=True)
class Size:
    rows: int
    users: int
    items: int

    def with_rows(self, rows: int) -> Size:
        """Histories keep their length, and the catalogue grows more slowly than the rows."""
        share = rows / self.rows
        return Size(rows, round(self.users * share), round(self.items * share**0.4))


FULL = Size(9_400_000, 70_000, 11_000)


@dataclass(frozen=True)
class Sample:
    """`train` has about the size's rows. No pair occurs twice, in either part."""

    train: Events
    test: Events

    def unrated(self) -> Dataset:
        return Dataset.from_events(replace(self.train, rating=None))

    @cached_property
    def truth(self) -> csr_array:
        test = self.test
        return csr_array((np.ones(len(test), bool), (test.user, test.item)), (test.n_users, test.n_items))

    def map_at(self, lists: np.ndarray) -> float:
        """Mean average precision of one row of item codes per user, over min(relevant, n)."""
        users, n = lists.shape
        wanted = np.bincount(self.test.user, minlength=users)
        hits = self.truth[np.repeat(np.arange(users), n), lists.ravel()].reshape(users, n) & (lists >= 0)
        precisions = (hits * hits.cumsum(axis=1) / np.arange(1, n + 1)).sum(axis=1)
        return float((precisions[wanted > 0] / np.minimum(wanted[wanted > 0], n)).mean())

    def map_of_table(self, table: pa.Table, n: int) -> float:
        """The same, for a published table with `user_id`, `item_id` and `rank`."""
        user, item, rank = (as_codes(table[name]) for name in ("user_id", "item_id", "rank"))
        lists = np.full((self.train.n_users, n), -1)
        lists[user, rank - 1] = item
        return self.map_at(lists)


def as_ids(count: int) -> pa.Array:
    """Ids that sort as their codes do."""
    return pa.array([f"{code:07}" for code in range(count)])


def as_codes(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return ids.cast(pa.int32()).to_numpy()


@lru_cache(maxsize=2)
def generate(size: Size, seed: int = 0) -> Sample:
    """Each user draws from three favourite genres and from the whole catalogue, by a Zipf-like popularity."""
    random = np.random.default_rng(seed)
    appeal = random.permutation(1 / (np.arange(size.items) + 20.0))
    genre, favourites = random.integers(GENRES, size=size.items), random.integers(GENRES, size=(size.users, 3))
    activity = random.lognormal(0, 1, size.users)
    by_genre = np.argsort(genre, kind="stable")
    reach = np.cumsum(appeal[by_genre])
    genre_starts = np.concatenate([[0], np.cumsum(np.bincount(genre, appeal, GENRES))])

    wanted, pairs = round(size.rows / (1 - HELD_OUT)), np.empty(0, np.int64)
    while len(pairs) < wanted:
        user = np.repeat(np.arange(size.users), random.multinomial(wanted // 2, activity / activity.sum()))
        chosen, anywhere = favourites[user, random.integers(3, size=len(user))], random.random(len(user)) < 0.4
        low = np.where(anywhere, 0, genre_starts[chosen])
        high = np.where(anywhere, reach[-1], genre_starts[chosen + 1])
        item = by_genre[np.searchsorted(reach, random.uniform(low, high)).clip(max=size.items - 1)]
        pairs = np.sort(np.concatenate([pairs, user * size.items + item]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    pairs = np.sort(random.choice(pairs, wanted, replace=False))
    user, item = (codes.astype(np.int32) for codes in np.divmod(pairs, size.items))

    stars = 3.5 + random.normal(0, 0.4, size.users)[user] + random.normal(0, 0.4, size.items)[item]
    for trait in range(1, 13):
        stars += 0.5 / trait * random.normal(size=size.users)[user] * random.normal(size=size.items)[item]
    rating = np.round(stars + random.normal(0, 0.6, wanted)).clip(1, 5).astype(np.float32)

    user_ids, item_ids = as_ids(size.users), as_ids(size.items)
    events, held_out = Events(user_ids, item_ids, user, item, rating), random.random(wanted) < HELD_OUT
    return Sample(events.select(~held_out), events.select(held_out))
