"""How much work the ranker does, by the size of its data."""

from typing import NamedTuple, Self

import numpy as np

from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.als import AlsConfig
from shortlist.models.neighbours.ease import EaseConfig

MANY_PAIRS = 2_000_000
_FEW_USERS, _MANY_USERS, _MANY_ITEMS, _VERY_MANY_ITEMS = 6000, 20_000, 30_000, 150_000
_PAIRS_IN_ALL_CUTS, _PAIRS_PER_ROW = 4_500_000, 40
_MOST_CUTS = {"date": 4, "latest": 6, "pairs": 6}  # periods further back teach nothing more about the next
_OTHER_FACTORS = {
    "broad": AlsConfig(rank=16, iterations=5, alpha=0.15, trend=0, recency=0),
    "fine": AlsConfig(rank=160, iterations=5, alpha=0.1, regularisation=1.2, trend=0, recency=0),
    "bold": AlsConfig(rank=64, iterations=5, alpha=1.5, trend=0, recency=0),
}


class Plan(NamedTuple):
    """The sizes of the first stage. They are the same in every fit whose examples the trees learn from."""

    large: bool
    """Whether the time is worth saving: parts that add little are then left out, and the trees are fewer."""
    candidates: int
    one_factorisation: bool
    neighbours: int
    ease_neighbours: int
    few_users: bool
    left_out: tuple[str, ...] = ()
    """Parts of the first stage, as `selection.OPTIONAL` names them."""

    @classmethod
    def of(cls, data: Dataset, sample_pairs: int) -> Self:
        lean = data.n_pairs > min(MANY_PAIRS, sample_pairs)  # scoring takes time by the pairs times the neighbours
        users = int(np.count_nonzero(data.per_user))
        return cls(
            large=lean or users > _MANY_USERS,
            candidates=200 if users <= _MANY_USERS else 80,
            one_factorisation=lean or data.n_items > _VERY_MANY_ITEMS,
            neighbours=100 if lean or data.n_items > _MANY_ITEMS else 200,
            ease_neighbours=200 if lean else 400,
            few_users=users <= _FEW_USERS,
        )

    @property
    def ease(self) -> EaseConfig:
        """With few users, the exact weights of the popular items are quick, and the other items have hardly any."""
        sizes = {"max_items": 12_000, "exact_items": 12_000} if self.few_users else {}
        return EaseConfig.model_validate({"neighbours": self.ease_neighbours} | sizes)

    @property
    def factorisations(self) -> dict[str, AlsConfig]:
        if self.one_factorisation:
            return {"als": AlsConfig(rank=64, iterations=6)}
        others = {name: config for name, config in _OTHER_FACTORS.items() if f"als: {name}" not in self.left_out}
        return {"als": AlsConfig(rank=128, iterations=6), **others}


def inner_cuts(data: Dataset, kind: str) -> int:
    """How many hold-outs are worth a first stage each. Its cost grows with the pairs, the users and the items."""
    cost = data.n_pairs + _PAIRS_PER_ROW * (np.count_nonzero(data.per_user) + np.count_nonzero(data.popularity))
    return min(max(_PAIRS_IN_ALL_CUTS // int(cost), 1), _MOST_CUTS[kind])
