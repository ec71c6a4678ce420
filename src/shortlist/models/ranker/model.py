"""The two-stage ranker: simpler models retrieve candidates, and a linear model and boosted trees order them."""

from collections.abc import Callable, Iterator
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
from shortlist.models.progress import progress_bar
from shortlist.models.ranker import boosting, holdouts
from shortlist.models.ranker.blend import Blend
from shortlist.models.ranker.candidates import fuse, main_causes, retrieve
from shortlist.models.ranker.examples import Examples, TrainingFold, first_rows, inner_folds, later_fold
from shortlist.models.ranker.features.descriptions import described_links
from shortlist.models.ranker.features.pairs import feature_names, pair_features
from shortlist.models.ranker.plan import Plan, inner_cuts
from shortlist.models.ranker.retrieval import Retrieval
from shortlist.models.ranker.sampling import sample_users
from shortlist.models.ranker.selection import needless_parts, noisy_types
from shortlist.models.ranker.signals import SignalPlan, plan_signals
from shortlist.models.ranker.trees import Forests
from shortlist.models.ranker.user_batch import UserBatch
from shortlist.models.rules.exclusions import as_bits

_USERS_PER_BATCH = 512
_FEWEST_TO_BLEND, _FEWEST_FOR_TREES = 100, 1000  # chosen candidates
_USERS_TO_SELECT_BY, _FEWEST_TO_SELECT_BY = 1536, 300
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

    learns_from_earlier_fits = reads_signals = True
    learns_repeat_policy = True
    weights: dict[str, float] | None
    """Of the sources of candidates. Without them, all are merged on equal terms."""
    blend: tuple[np.ndarray, ...] | None
    trees: tuple[np.ndarray, ...] | None
    _training: _Training | None = None

    def warm_start(self, earlier: Self, item_ids: pa.Array, final: bool = True) -> None:
        if earlier.blend is not None:
            self._earlier = earlier, item_ids, final

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        config, start = self.config, vars(self).pop("_earlier", None)
        sample, described = sample_users(data, config.sample_pairs, seed), described_links(data)
        self.kind = holdouts.natural_kind(data.with_signals) if config.holdout == "auto" else config.holdout
        self.signalled = data.interest > 0
        self.unknown = as_bits((data.popularity == 0) & ~self.signalled)
        if start:
            earlier, item_ids, final = start
            self._follow(Plan(*earlier.plan), data)
            self._keep(Retrieval.fit(data, sample, described, self.plan, seed, (earlier._stage, item_ids)), sample)
            if (earlier.features, earlier.kind) == (self.features, self.kind):  # else the data has other columns now
                self._go_on_from(earlier, sample, described, seed, final)
                return
        self._follow(Plan.of(data, config.sample_pairs), data)
        cuts = config.cuts or inner_cuts(sample, self.kind, self.plan)
        with progress_bar("Training ranker", cuts + 2) as bar:
            examples, inner = self._inner_examples(sample, cuts, described, seed, bar.update)
            self._training = _Training(sample, examples)
            self._learn(examples, seed)
            bar.update()
            reused = ((inner, sample.item_ids), inner.links) if inner and self.plan.lean and self.is_provisional else ()
            self._keep(Retrieval.fit(data, sample, described, self.plan, seed, *reused), sample)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_training": None}

    def _follow(self, plan: Plan, data: Dataset) -> None:
        plan = plan._replace(signals=plan_signals(data, self.kind, SignalPlan(*plan.signals).noise))
        self.plan, self.width = plan, min(self.config.candidates or plan.candidates, data.n_items)

    def _keep(self, stage: Retrieval, sample: Dataset) -> None:
        self._stage, self.stage, self.features = stage, stage.state(), feature_names(stage, sample)

    def _inner_folds(
        self, data: Dataset, which: slice, described: dict[str, csr_array], seed: int
    ) -> Iterator[TrainingFold]:
        def fit(before: Dataset) -> Retrieval:
            return Retrieval.fit(before, before, described, self.plan, seed)

        return inner_folds(data, self.kind, which, fit, self.width, seed)

    def _inner_examples(
        self, data: Dataset, cuts: int, described: dict[str, csr_array], seed: int, on_fold: Callable[[], object]
    ) -> tuple[list[Examples], Retrieval | None]:
        """Examples from hold-outs inside the data, and the stage of the first, which settles the sources' weights."""
        self.weights, parts, first = None, [], None
        for fold in self._inner_folds(data, slice(cuts), described, seed):
            if SignalPlan(*self.plan.signals).types and first is None:
                self._leave_out_noise(fold.first(_USERS_TO_SELECT_BY), seed)
            fold.stage = fold.stage.with_signals(SignalPlan(*self.plan.signals))
            if self.plan.lean and first is None:
                self._leave_out_needless_parts(fold.first(_USERS_TO_SELECT_BY), seed)
            fold = fold.without(self.plan.left_out).first(self.plan.users_in_a_fold)
            self.weights, first = self.weights or fold.source_weights(), first or fold.stage
            parts += fold.examples(self.weights, seed)
            on_fold()
        return parts, first

    def _leave_out_noise(self, fold: TrainingFold, seed: int) -> None:
        parts, plan = fold.examples(weights := fold.source_weights(), seed), SignalPlan(*self.plan.signals)
        if _count_chosen(parts) >= _FEWEST_TO_BLEND:
            noise = noisy_types(Examples.joined(parts), feature_names(fold.stage, fold.data), weights, plan.types)
            self.plan = self.plan._replace(signals=plan_signals(fold.data, self.kind, noise))

    def _leave_out_needless_parts(self, fold: TrainingFold, seed: int) -> None:
        parts = fold.examples(weights := fold.source_weights(), seed)
        if _count_chosen(parts) >= _FEWEST_TO_SELECT_BY:
            names = feature_names(fold.stage, fold.data)
            self.plan = self.plan._replace(left_out=needless_parts(Examples.joined(parts), names, weights))

    def _go_on_from(
        self, earlier: Self, sample: Dataset, described: dict[str, csr_array], seed: int, final: bool
    ) -> None:
        """Keep an earlier second stage. Its first stage gives new examples, from which a final fit learns it again."""
        self.weights, self.blend, self.trees = earlier.weights, earlier.blend, earlier.trees
        if earlier._training is None or self.weights is None:  # it was loaded from disk
            return
        before, examples = earlier._training
        if final or not self.plan.lean:
            folds = [later_fold(before, earlier._stage, sample, earlier.width, seed)]
            if final:  # on small data, also the cuts that lie halfway between the run's own
                extra = (self.config.cuts or inner_cuts(sample, self.kind, self.plan)) // 3
                folds += self._inner_folds(sample, slice(1, 2 * extra, 2), described, seed)
            folds = [fold.first(self.plan.users_in_a_fold) for fold in folds]
            newer = [part for fold in folds for part in fold.examples(self.weights, seed)]
            examples = first_rows(newer + examples, _MOST_EXAMPLES // (3 if self.plan.lean else 1))
        if final:
            self._learn(examples, seed)
        else:
            self._training = _Training(sample, examples)

    def _learn(self, parts: list[Examples], seed: int) -> None:
        """Fit the blend and the trees, skipping either if there are too few positive examples."""
        config, chosen = self.config, _count_chosen(parts)
        self.blend = self.trees = None
        if chosen < _FEWEST_TO_BLEND:
            self.weights = None
            return
        examples = Examples.joined(parts)
        self.blend = blend = Blend.fit(examples)
        if config.iterations or chosen >= _FEWEST_FOR_TREES:
            start = _BLEND_AT_START * np.concatenate([blend.score(part.features) for part in parts])
            stride = 2 if self.plan.lean and not config.iterations else 1  # half the trees, at twice the rate
            iterations = config.iterations or min(chosen // _CHOSEN_PER_TREE, 200) // stride
            rate = min(stride * config.learning_rate, 1)
            self.trees = boosting.train(examples, start, iterations, rate, config.leaves, seed)

    def serves(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        by_signals = SignalPlan(*self._stage.signals).types and data.history.shape[0]
        return data.has_history[users] if by_signals else super().serves(data, users)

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


def _count_chosen(parts: list[Examples]) -> int:
    return sum(int(part.chosen.sum()) for part in parts)


def _corrected(scores: np.ndarray, table: np.ndarray, trees: Forests) -> np.ndarray:
    """Add the trees' corrections to each user's best candidates. The rest get the lowest of those corrections."""
    rows, finalists = np.arange(len(scores))[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :_FINALISTS]
    features = table.reshape(len(table), -1).take((rows * scores.shape[1] + finalists).ravel(), axis=1)
    changes = trees.sums(features).reshape(finalists.shape)
    corrected = scores + changes.min(axis=1, keepdims=True)
    corrected[rows, finalists] = scores[rows, finalists] + changes
    return corrected
