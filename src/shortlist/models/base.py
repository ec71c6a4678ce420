"""The interface that every model implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from shortlist.config.section import Section
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.threads import even_blocks
from shortlist.models.kernels.top_k import Best

SCORES_PER_BLOCK = 2**21
"""How many scores a thread asks of a model at once, unless a single user's are more."""


class ModelConfig(Section):
    """A model's settings. Shared words: `rank`, `iterations`, `regularisation`, `learning_rate`, `neighbours`."""


@dataclass(frozen=True)
class Range:
    """A span of values to search, whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False


type SearchSpace = Mapping[str, Range | tuple[object, ...]]


def on_buckets[Fit: Callable[..., None]](fit: Fit) -> Fit:
    """Declare a `fit` that reads its data through `data.buckets`, and so never needs all the pairs in one process.

    The model keeps nothing for each user but a `FactorModel`'s factors, and `unsuited` ignores the size of the data.
    """
    vars(fit)["on_buckets"] = True
    return fit


class Model[ConfigT: ModelConfig](ABC):
    """Scores items for users, by code. Ids, seen items, fallback, top-N and ties are the `Recommender`'s job.

    The first line of a subclass's docstring describes it to users. What `fit` stores in public
    attributes is what gets saved: numbers, text, arrays, sparse matrices, other models, or lists of them.
    """

    name: ClassVar[str]
    """What the `source` of its rows says. By default, the name of the class."""
    Config: ClassVar[type[ModelConfig]] = ModelConfig
    space: ClassVar[SearchSpace] = {}
    scores_cold_items: ClassVar[bool] = False
    """Whether its scores mean something for items that nobody has interacted with."""
    personal: ClassVar[bool] = True
    """False for a baseline that does not try to learn who likes what, which the conformance suite then excuses."""
    needs_spark: ClassVar[bool] = False
    """Whether it trains on Apache Spark alone."""
    items_only: ClassVar[bool] = False
    """Whether it keeps nothing for any user, so that a task can score a bucket from that bucket's pairs alone."""
    learns_from_earlier_fits: ClassVar[bool] = False
    """Whether a run should call `warm_start` between its fits, as well as from one night to the next."""
    reads_signals: ClassVar[bool] = False
    """Whether it is given the items that have only `Dataset.signals`."""
    learns_repeat_policy: ClassVar[bool] = False
    """Whether `fit` depends on `data.seen`. Lists with different repeat policies then do not share a fit."""
    is_provisional = False
    """Set on a model that is fitted only to be measured, which may then save work at a small loss."""
    reason: ClassVar[str] = "Matches this customer's history"
    """Why an item is on a list. It must be true of every item that the model scores."""

    signalled: np.ndarray | bool = False
    """A mask of the items that it can score by their signals alone."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", cls.__name__)
        cls.items_only = vars(cls).get("items_only", False)  # a subclass may keep more than its parent does

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        """Why the model cannot learn from this data, as in "needs ratings"; None if it can."""
        return None

    def refusal(self, data: Dataset) -> str | None:
        """As `unsuited`, with these settings. Override it for a limit that depends on them."""
        return self.unsuited(data)

    @property
    def predicts_ratings(self) -> bool:
        """Whether it does with these settings. Ask this rather than test for `RatingModel`."""
        return False

    @abstractmethod
    def fit(self, data: Dataset, seed: int) -> None:
        """Learn from the data, which may hold users and items without a single pair."""

    def warm_start(self, earlier: Self, item_ids: pa.Array, final: bool = True) -> None:  # noqa: B027
        """Let the next `fit` start from a model with the same settings, which was fitted to a part of the same data.

        `item_ids` begins with the ids behind that model's item codes. A fit that is not `final` is only measured, and
        followed by another. By default nothing is reused.
        """

    @abstractmethod
    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        """A fresh float32 block, `users` by items; -inf where there is no opinion. Called from several threads."""

    def serves(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        """A mask of the users whose lists it makes. The others get the fallback's."""
        return np.asarray(data.counts.indptr[users + 1] > data.counts.indptr[users])

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        """Hand `best` the scores of its block of users. Override it only to skip items that cannot make a list."""
        rows, items = np.arange(len(users)), np.arange(data.n_items, dtype=np.int32)
        for part in even_blocks(len(users), max(1, SCORES_PER_BLOCK // data.n_items)):
            best.offer(self.score(data, users[part]), rows[part], items)

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For a row of items for each user, the code of the item in their history that added most to each score.

        The result is int32, shaped like `items`, with -1 where there is no such item or `items` has -1.
        Called from several threads, a block of users at a time.
        """
        return np.full(items.shape, -1, np.int32)

    def similar(self, data: Dataset, items: np.ndarray) -> np.ndarray | None:
        """A fresh float32 block, `items` by all items, above 0 where they are alike. Called from several threads.

        None leaves it to the customers that items have in common.
        """
        return None

    def offer_similar(self, data: Dataset, items: np.ndarray, best: Best) -> None:
        """As `offer`, for `similar`. Override it only to spare a large catalogue the whole rows."""
        rows, codes = np.arange(len(items)), np.arange(data.n_items, dtype=np.int32)
        for part in even_blocks(len(items), max(1, SCORES_PER_BLOCK // data.n_items)):
            if (scores := self.similar(data, items[part])) is None:
                return
            best.offer(scores, rows[part], codes)

    def fold_in(self, data: Dataset) -> Self:
        """This model for the users of other data over the same items, without retraining.

        A model that keeps anything per user must override this.
        """
        return self


class RatingModel[ConfigT: ModelConfig](Model[ConfigT]):
    """A model that also predicts ratings."""

    reason = "Among this customer's highest predicted ratings"

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return None if data.ratings.nnz else "needs ratings"

    @property
    def predicts_ratings(self) -> bool:
        return True

    @abstractmethod
    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """One rating per pair, or NaN to fall back on the best known mean. The caller clips them to the scale."""
