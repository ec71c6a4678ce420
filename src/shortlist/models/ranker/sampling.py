"""A sample of the users, with all their events, for the parts of the ranker that are fitted in one process."""

from dataclasses import replace
from functools import partial

import numpy as np

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.kernels.hashing import below, id_hashes


def sample_users(data: Dataset, pairs: int, seed: int) -> Dataset:
    """Users with about so many pairs, in memory. They are drawn by id, so more data gives a subset of the same ones."""
    events, size = data.with_signals, data.n_pairs + int(data.interest.sum())
    if size <= pairs or events is None:
        return data.gathered()
    drawn = events.buckets.map(partial(_draw, pairs / size, seed))
    stored = Events.from_buckets(drawn.backend, drawn.tasks, events.item_ids, events.columns)
    sample = replace(stored.gathered(), catalogue=events.catalogue)
    stored.buckets.drop()
    return Dataset.under(data.policy, sample, data.now, common=data.popularity > 0)


def _draw(share: float, seed: int, events: Events) -> Events:
    drawn = below(id_hashes(events.user_ids, seed, "ranker sample"), share)
    kept, codes = events.select(drawn[events.user]), np.cumsum(drawn, dtype=np.int32) - np.int32(1)
    traits = None if events.traits is None else events.traits[np.flatnonzero(drawn)]
    return replace(kept, user=codes[kept.user], user_ids=events.user_ids.filter(drawn), traits=traits)
