"""Models that learn from blocks, and so never need all the pairs in one place."""

from abc import abstractmethod
from typing import Any

from shortlist.models.base import Model, ModelConfig
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.dataset import Dataset


class BlockModel[ConfigT: ModelConfig](Model[ConfigT]):
    """It keeps nothing per user but `user_factors`, and `unsuited` must not depend on the size of the data."""

    @abstractmethod
    def fit_blocks(self, data: DataBlocks, seed: int) -> None: ...

    def fit(self, data: Dataset, seed: int) -> None:
        self.fit_blocks(DataBlocks.of(data), seed)


def learns_in_blocks(model: Model[Any]) -> bool:
    """A subclass with a `fit` of its own does not."""
    return type(model).fit is BlockModel.fit


def refusal(model: Model[Any], data: DataBlocks) -> str | None:
    """As `Model.refusal`. It gathers the data for a model that would have it gathered anyway."""
    if data.is_whole or not learns_in_blocks(model):
        return model.refusal(data.whole)
    if not (reason := model.refusal(data.nobody)):
        return None
    return reason if all(data.blocks.each(model.refusal)) else None
