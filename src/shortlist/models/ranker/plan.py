"""How much work the ranker does, by the size of its data."""

from typing import NamedTuple, Self

import numpy as np

from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.als import AlsConfig
from shortlist.models.neighbours.ease import EaseConfig
from shortlist.models.ranker.signals import NO_SIGNALS, SavedPlan

_MANY_PAIRS = 2_000_000
_FEW_USERS, _MANY_USERS, _MANY_ITEMS, _VERY_MANY_ITEMS = 6000, 20_000, 30_000, 150_000
_THIN = 20  # pairs for each item, under which there is little for a richer model to find
_PAIRS_IN_ALL_CUTS, _INVERSION_STEPS_PER_PAIR = 4_500_000, 500_000
_MOST_CUTS = {"date": 4, "latest": 6, "pairs": 6}  # periods further back teach nothing more about the next
_OTHER_FACTORS = {
    "broad": AlsConfig(rank=16, iterations=5, alpha=0.15, trend=0, recency=0),
    "fine": AlsConfig(rank=160, iterations=5, alpha=0.1, regularisation=1.2, trend=0, recency=0),
    "bold": AlsConfig(rank=64, iterations=5, alpha=1.5, trend=0, recency=0),
}


class Plan(NamedTuple):
    """The sizes of the first stage. They are the same in every fit whose examples the trees learn from."""

    users: int
    items: int
    lean: bool
    """For data that is large, or has many users and is thin: one factorisation, and fewer of all else."""
    left_out: tuple[str, ...] = ()
    """Parts of the first stage, as `selection.OPTIONAL` names them."""
    signals: SavedPlan = NO_SIGNALS

    @classmethod
    def of(cls, data: Dataset, sample_pairs: int) -> Self:
        users, items = (int(np.count_nonzero(counts)) for counts in (data.per_user, data.popularity))
        is_thin = users > _FEW_USERS and data.n_pairs < _THIN * items
        return cls(users, items, lean=is_thin or data.n_pairs > min(_MANY_PAIRS, sample_pairs))

    @property
    def candidates(self) -> int:
        return 200 if self.users <= _MANY_USERS else 80

    @property
    def users_in_a_fold(self) -> int:
        """The most users of one hold-out who give examples."""
        return 5000 if self.lean else self.users

    @property
    def neighbours(self) -> int:
        """Scoring takes time in proportion to the pairs times the neighbours."""
        return 100 if self.lean or self.items > _MANY_ITEMS else 200

    @property
    def ease(self) -> EaseConfig:
        return (
            EaseConfig(neighbours=100, exact_items=1024, block_items=512) if self.lean else EaseConfig(neighbours=400)
        )

    @property
    def factorisations(self) -> dict[str, AlsConfig]:
        if self.lean or self.items > _VERY_MANY_ITEMS:
            return {"als": AlsConfig(rank=64, iterations=6)}
        return {"als": AlsConfig(rank=128, iterations=6), **_OTHER_FACTORS}


def inner_cuts(data: Dataset, kind: str, plan: Plan) -> int:
    """How many hold-outs are worth a first stage each. `ease` inverts a matrix of the users or of the items."""
    cost = data.n_pairs + min(plan.users, plan.items, plan.ease.exact_items) ** 3 // _INVERSION_STEPS_PER_PAIR
    return 1 if plan.lean else min(max(_PAIRS_IN_ALL_CUTS // cost, 1), _MOST_CUTS[kind])
