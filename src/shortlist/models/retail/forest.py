"""One random forest for each of the most popular businesses."""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, csr_matrix

from shortlist.models.base import Model, ModelConfig, Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.ranker.trees import Forests, lone_leaf, trees_of

_FORESTS_PER_BLOCK = 25


class ForestConfig(ModelConfig):
    businesses: int = Field(200, ge=1, le=5000)
    """How many of the most popular businesses get a forest. No other is ever recommended by it."""
    inputs: int = Field(1000, ge=1, le=20_000)
    """How many of the most popular businesses have their visit counts read by the forests."""
    trees: int = Field(20, ge=1, le=500)
    """The number of trees in each forest."""
    depth: int = Field(4, ge=1, le=12)
    """The most questions that a tree asks."""
    input_share: float = Field(0.3, gt=0, le=1)
    """The share of the inputs among which each question is chosen."""
    min_leaf: int = Field(10, ge=1, le=100_000)
    """The fewest customers behind a probability."""
    customers: int = Field(50_000, ge=2)
    """The forests learn from a sample of at most so many customers."""


class RandomForest(Model[ForestConfig]):
    """The chance that a customer goes to each top business, by a random forest on their visits to the others.

    Unlike in the original, a business's own visits are no input of its forest, and the score is a probability.
    LightGBM grows the trees, which are kept as arrays.
    """

    name = "random-forest"
    Config = ForestConfig
    reason = "A popular item, ranked by how often customers with a history like this one's choose it"
    space: ClassVar[SearchSpace] = {
        "depth": Range(3, 10),
        "input_share": Range(0.05, 0.6, log=True),
        "min_leaf": Range(3, 50, log=True),
    }

    def fit(self, data: Dataset, seed: int) -> None:
        config, random = self.config, np.random.default_rng(seed)
        by_popularity = np.argsort(-data.popularity, kind="stable")[: np.count_nonzero(data.popularity)]
        self.businesses, self.inputs = by_popularity[: config.businesses], by_popularity[: config.inputs]
        active = np.flatnonzero(np.diff(data.counts.indptr))
        counts = data.counts[np.sort(random.permutation(active)[: config.customers])]
        inputs, labels = counts[:, self.inputs].sorted_indices(), counts[:, self.businesses].T.tocsr()
        seeds = random.integers(2**31 - 1, size=len(self.businesses)).tolist()
        blocks = even_blocks(len(self.businesses), _FORESTS_PER_BLOCK)
        grown = run_blocks(lambda block: self._grow(inputs, labels, block, seeds[block.start]), blocks)
        self.forests: tuple[np.ndarray, ...] = Forests.of([forest for block in grown for forest in block])

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        scores = np.full((len(users), data.n_items), -np.inf, np.float32)
        scores[:, self.businesses] = self._chances(data, users)
        return scores

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer(self._chances(data, users), np.arange(len(users)), self.businesses)

    def _chances(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        forests, by_input = Forests(*self.forests), data.counts[users][:, self.inputs].T.toarray(order="C")
        return forests.sums(by_input).T / np.diff(forests.first_trees).astype(np.float32)

    def _grow(self, inputs: csr_array, labels: csr_array, block: slice, seed: int) -> list[list[np.ndarray]]:
        """The trees of a run of businesses. They share a booster, which takes longer to set up than a forest to grow.

        It never boosts: every tree is fitted by least squares to the labels themselves. For labels
        of 0 and 1 that splits by Gini impurity, and makes a leaf a probability.
        """
        booster, ones = self._booster(inputs, seed), np.ones(inputs.shape[0], np.float32)
        cuts, rates = [0], []
        for business in range(block.start, block.stop):
            visited = (labels[[business]].toarray()[0] > 0).astype(np.float32)
            if booster is not None:
                # Inputs and businesses are in the same order, and a gain of 0 keeps a column out of every tree.
                gains = (np.arange(inputs.shape[1]) != business).astype(int).tolist()
                booster.reset_parameter({"feature_contri": gains})
                for _ in range(self.config.trees):
                    booster.update(fobj=lambda *_, gradients=-visited: (gradients, ones))
            cuts.append(0 if booster is None else booster.num_trees())
            rates.append(visited.mean())
        trees = [] if booster is None else trees_of(booster)
        forests = ([tree for tree in trees[start:stop] if len(tree) > 1] for start, stop in pairwise(cuts))
        return [forest or [lone_leaf(rate)] for forest, rate in zip(forests, rates, strict=True)]

    def _booster(self, inputs: csr_array, seed: int) -> Any:
        """None if the customers are too few or too much alike for any question, which LightGBM takes as an error."""
        import lightgbm  # late, since a saved model is scored without it

        config = self.config
        settings = {
            "objective": "none",
            "learning_rate": 1,
            "max_depth": config.depth,
            "num_leaves": 2**config.depth,
            "min_data_in_leaf": config.min_leaf,
            "feature_fraction_bynode": config.input_share,
            "bagging_fraction": 0.632,  # as many distinct customers as a bootstrap sample has
            "bagging_freq": 1,
            "max_bin": 24,
            "feature_pre_filter": False,
            "force_row_wise": True,
            "deterministic": True,
            "seed": seed,
            "num_threads": 1,
            "verbosity": -1,
        }
        binned = lightgbm.Dataset(csr_matrix(inputs), np.zeros(inputs.shape[0]), params=settings).construct()
        varied = any(binned.feature_num_bin(column) > 1 for column in range(inputs.shape[1]))
        return lightgbm.Booster(settings, binned) if varied and inputs.shape[0] >= 2 * config.min_leaf else None
