"""The two-stage ranker: simpler models retrieve candidates, and a linear model and boosted trees order them."""

from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import Model, ModelConfig, Range, SearchSpace, on_buckets
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.padded import kept_entries
from shortlist.models.kernels.threads import even_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.ranker import boosting, holdouts
from shortlist.models.ranker.blend import Blend
from shortlist.models.ranker.candidates import fuse, main_causes, retrieve
from shortlist.models.ranker.examples import Examples, first_rows, inner_folds, later_fold
from shortlist.models.ranker.features.descriptions import described_links
from shortlist.models.ranker.features.pairs import pair_features
from shortlist.models.ranker.plan import Plan, inner_cuts
from shortlist.models.ranker.retrieval import Retrieval
from shortlist.models.ranker.sampling import sample_users
from shortlist.models.ranker.trees import Forests
from shortlist.models.ranker.user_batch import UserBatch
from shortlist.models.rules.exclusions import as_bits

_USERS_PER_BATCH = 512
_FEWEST_TO_BLEND, _FEWEST_FOR_TREES = 100, 1000  # chosen candidates
_CHOSEN_PER_TREE = 200
_FINALISTS = 50
_BLEND_AT_START = 0.5  # a part alone, which leaves the trees room to differ
# Everyone in one period shares its fashions, which trees take for rules, so by date the blend weighs more.
_BLEND_AT_END = {"date": 3.0, "latest": 0.8, "pairs": 0.8}
_MOST_EXAMPLES = 1_200_000


class _Training(NamedTuple):
    """What a later fit in the same process can go on from."""

    sample: Dataset
    examples: list[Examples]


class RankerConfig(ModelConfig):
    holdout: Literal["auto", "date", "latest", "pairs"] = "auto"
    """What it learns to predict: the next period, each user's next events, or missing pairs. `auto` asks the data."""
    cuts: int = Field(0, ge=0, le=8)
    """The most inner hold-outs to learn from. With 0, from 6 (4 by date) for small data down to 1 for large."""
    candidates: int = Field(0, ge=0, le=500)
    """How many items are ordered for each user. With 0, 200, or 80 for more than 20,000 users."""
    iterations: int = Field(0, ge=0, le=10_000)
    """The number of trees. With 0, up to 200, by how much there is to learn from."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """How much of each tree's correction is kept."""
    leaves: int = Field(31, ge=2, le=1024)
    """The most leaves of a tree."""
    sample_pairs: int = Field(4_000_000, ge=1000)
    """Above so many pairs, all but the factors, the random walk and popularity is learnt from a sample of users."""


class Ranker(Model[RankerConfig]):
    """Takes candidates from several simpler models, and orders them with boosted trees."""

    name = "ranker"
    Config = RankerConfig
    reason = "Ranks highest on this customer's history and on what others choose"
    space: ClassVar[SearchSpace] = {
        "iterations": (50, 100, 200, 400),
        "learning_rate": Range(0.02, 0.15, log=True),
        "leaves": (7, 15, 31, 63),
    }

    learns_from_earlier_fits = True
    _training: _Training | None = None

    def warm_start(self, earlier: Self, item_ids: pa.Array) -> None:
        if earlier.blend is not None and hasattr(earlier, "features"):  # models of format 1 do not name theirs
            self._earlier = earlier, item_ids

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        config = self.config
        earlier, item_ids = vars(self).pop("_earlier", (None, None))
        sample, described = sample_users(data, config.sample_pairs, seed), described_links(data)
        self.plan = Plan(*earlier.plan) if earlier else Plan.of(data, config.sample_pairs)
        self.width = min(config.candidates or self.plan.candidates, data.n_items)
        self.kind = holdouts.natural_kind(data.events) if config.holdout == "auto" else config.holdout
        self.unknown = as_bits(data.popularity == 0)
        self.weights: dict[str, float] | None = None
        self.blend: tuple[np.ndarray, ...] | None = None
        self.trees: tuple[np.ndarray, ...] | None = None
        self._stage = Retrieval.fit(data, sample, described, self.plan, seed, earlier and (earlier._stage, item_ids))
        self.stage, self.features = self._stage.state(), self._feature_names(sample)
        if not earlier or (earlier.features, earlier.kind) != (self.features, self.kind):
            examples = self._inner_examples(sample, described, seed)
        elif earlier._training is None:  # it was loaded from disk
            self.weights, self.blend, self.trees = earlier.weights, earlier.blend, earlier.trees
            return
        else:
            self.weights, (before, older) = earlier.weights, earlier._training
            fold = later_fold(before, earlier._stage, sample, earlier.width, seed)
            examples = first_rows([*fold.examples(earlier.weights, seed), *older], _MOST_EXAMPLES)
        self._learn(examples, seed)
        self._training = _Training(sample, examples)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_training": None}

    def _feature_names(self, data: Dataset) -> list[str]:
        batch, one_item = UserBatch(self._stage, data, np.flatnonzero(data.per_user)[:1]), np.zeros((1, 1), np.int32)
        return pair_features(batch, one_item, np.ones((1, 1), np.float32))[0]

    def _inner_examples(self, data: Dataset, described: dict[str, csr_array], seed: int) -> list[Examples]:
        def fit(before: Dataset) -> Retrieval:
            return Retrieval.fit(before, before, described, self.plan, seed)

        parts, count = [], self.config.cuts or inner_cuts(data, self.kind)
        for fold in inner_folds(data, self.kind, count, fit, self.width, seed):
            self.weights = self.weights or fold.source_weights()
            parts += fold.examples(self.weights, seed)
        return parts

    def _learn(self, parts: list[Examples], seed: int) -> None:
        """Fit the blend and the trees, skipping either if there are too few positive examples."""
        config, chosen = self.config, sum(int(part.chosen.sum()) for part in parts)
        if chosen < _FEWEST_TO_BLEND:
            self.weights = None
            return
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        self.blend = blend = Blend.fit(examples)
        if config.iterations or chosen >= _FEWEST_FOR_TREES:
            start = _BLEND_AT_START * np.concatenate([blend.score(part.features) for part in parts])
            iterations = config.iterations or min(chosen // _CHOSEN_PER_TREE, 200)
            self.trees = boosting.train(examples, start, iterations, config.learning_rate, config.leaves, seed)

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        batch = np.full((len(users), data.n_items + 1), -np.inf, np.float32)  # the padding falls in the last column
        for part in even_blocks(len(users), _USERS_PER_BATCH):
            items, scores = self._ranked(data, users[part], Best(data.seen, users[part], self.unknown, 1))
            np.put_along_axis(batch[part], items, scores, axis=1)
        return batch[:, :-1]

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        items, scores = self._ranked(data, users, best)
        best.offer_sparse(kept_entries(scores, items, items >= 0, data.n_items))

    def _ranked(self, data: Dataset, users: np.ndarray, rules: Best) -> tuple[np.ndarray, np.ndarray]:
        """Each user's candidates, padded with -1, and their scores."""
        batch = UserBatch(self._stage, data, users)
        lists = retrieve(batch, rules, self.width, self.weights)
        items, points = fuse(lists, self.weights or dict.fromkeys(lists, 1.0), self.width, data.n_items)
        if self.blend is None:
            return items, points
        table = pair_features(batch, items, points)[1]
        scores = Blend(*self.blend).score(table.reshape(len(table), -1).T).reshape(items.shape)
        scores[items < 0] = -np.inf
        if self.trees is not None:
            scores = _corrected(scores * _BLEND_AT_END[self.kind], table, Forests(*self.trees))
        return items, scores

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return main_causes(UserBatch(self._stage, data, users), items, self.weights)

    def similar(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        """Item similarity as the weights of the `ease` member, which discount what other items explain."""
        return self._stage.links["ease"][items].toarray()

    def offer_similar(self, data: Dataset, items: np.ndarray, best: Best) -> None:
        best.offer_sparse(self._stage.links["ease"][items])

    @cached_property
    def _stage(self) -> Retrieval:
        return Retrieval.restore(self.stage)


def _corrected(scores: np.ndarray, table: np.ndarray, trees: Forests) -> np.ndarray:
    """Add the trees' corrections to each user's best candidates. The rest get the lowest of those corrections."""
    rows, finalists = np.arange(len(scores))[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :_FINALISTS]
    features = table.reshape(len(table), -1).take((rows * scores.shape[1] + finalists).ravel(), axis=1)
    changes = trees.sums(features).reshape(finalists.shape)
    corrected = scores + changes.min(axis=1, keepdims=True)
    corrected[rows, finalists] = scores[rows, finalists] + changes
    return corrected
