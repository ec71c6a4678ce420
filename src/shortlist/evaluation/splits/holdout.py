"""Training data and the truth that was held out from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from shortlist.evaluation.splits.ground_truth import Truth
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.events import EventBlocks
from shortlist.models.blocks.tasks import Blocks, Held
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, count_codes
from shortlist.models.kernels.hashing import id_hashes
from shortlist.models.policy import Policy


class Context(NamedTuple):
    """What the metrics of a block need to know about all the blocks."""

    popularity: np.ndarray
    known_items: np.ndarray
    users_with_history: int
    scale: tuple[float, float]
    """The lowest and the highest rating."""
    most_ratings: int
    """Of any user in the truth."""


class _Outline(NamedTuple):
    has_truth: np.ndarray
    per_item: np.ndarray
    most_ratings: int
    scale: tuple[float, float]


@dataclass(frozen=True)
class Holdout:
    """One exam that every model and trial sits. What it works out is kept for the next of them."""

    data: DataBlocks
    truths: Blocks[Truth]
    seed: int
    users: np.ndarray
    """The users with truth."""
    context: Held[Context]
    cold_item_share: float

    @classmethod
    def build(cls, train: Events | EventBlocks, held: Events | EventBlocks, seed: int, policy: Policy) -> Self:
        """The items may get other codes, by the training events alone, since ties go to the lower code."""
        data = DataBlocks.under(policy, EventBlocks.of(train).chosen_first())
        held = EventBlocks.of(held).recoded(data.nobody.item_ids)
        truths, outlines = zip(*held.each(_truth, data.blocks.held), strict=True)
        has_truth, per_item, most, scale = [], np.zeros(data.n_items, np.int64), 0, (np.inf, -np.inf)
        for outline in (part.get() for part in outlines):
            has_truth.append(outline.has_truth)
            per_item, most = per_item + outline.per_item, max(most, outline.most_ratings)
            scale = min(scale[0], outline.scale[0]), max(scale[1], outline.scale[1])
        context = Context(data.popularity, data.known_items, int(np.count_nonzero(data.per_user)), scale, most)
        users = np.flatnonzero(np.concatenate(has_truth)).astype(np.int32)
        cold = float(per_item[data.popularity == 0].sum() / max(per_item.sum(), 1))
        return cls(data, data.blocks.like(truths), seed, users, Held(context), cold)

    @cached_property
    def known_users(self) -> np.ndarray:
        """Those with truth whom a model can learn about."""
        return self.users[self.data.per_user[self.users] > 0]

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` of the known users, the same for every model."""
        return np.sort(self._shuffled(self.known_users)[:count])

    def raters(self, count: int) -> np.ndarray:
        """As many users, the same for every model, as it takes to reach `count` training ratings."""
        sizes = self.data.ratings.per_user
        users = self._shuffled(np.flatnonzero(sizes).astype(np.int32))
        return np.sort(users[: np.searchsorted(np.cumsum(sizes[users]), count) + 1])

    def by_block(self, users: np.ndarray) -> list[np.ndarray]:
        """Rising user codes, as each block codes them."""
        spans = self.truths.spans
        parts = np.split(users, np.searchsorted(users, [span.start for span in spans[1:]]))
        return [part - span.start for part, span in zip(parts, spans, strict=True)]

    @cached_property
    def facts(self) -> dict[str, float]:
        """How much the metrics rest on, and how much of the truth no model could learn about."""
        cold = len(self.users) - len(self.known_users)
        return {
            "users": len(self.known_users),
            "cold_users": cold,
            "cold_user_share": cold / len(self.users),
            "cold_item_share": self.cold_item_share,
        }

    @cached_property
    def _lots(self) -> np.ndarray:
        return id_hashes(self.data.user_ids, self.seed, "sample")

    def _shuffled(self, users: np.ndarray) -> np.ndarray:
        return users[np.argsort(self._lots[users])]


def _truth(held: Events, block: Held[Dataset]) -> tuple[Held[Truth], Held[_Outline]]:
    truth = Truth.of(held, data := block.get())
    ratings = [truth.rated.ratings, *([] if data.rating is None else [data.rating])]
    scale = (
        min(float(np.fmin.reduce(side, initial=np.inf)) for side in ratings),
        max(float(np.fmax.reduce(side, initial=-np.inf)) for side in ratings),
    )
    per_item, most = count_codes(truth.pairs.indices, data.n_items), int(np.diff(truth.rated.bounds).max(initial=0))
    return Held(truth), Held(_Outline(np.diff(truth.pairs.indptr) > 0, per_item, most, scale))
