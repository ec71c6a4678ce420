"""What is known about a model once it has been tuned and measured."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Self

import numpy as np

from shortlist.evaluation.metrics.definitions import PerUser


@dataclass(frozen=True)
class Trial:
    """One attempt in a search for settings."""

    number: int
    """From 0, counting on across the split's folds."""
    fold: int
    """The fold of the split whose settings were being searched for."""
    settings: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    value: float | None
    """The objective's mean over `fold_values`. For a pruned trial, its value when it was stopped."""
    fold_values: list[float]
    """The objective on the validation part, or on each fold of the cross-validation."""
    seconds: float
    error: str | None = None
    checkpoints: list[float] = field(default_factory=list)
    """The values on the way, by which it could have been pruned."""
    resumed: bool = False
    """Whether the result was read back from an earlier run of the same search."""


@dataclass(frozen=True)
class FoldResult:
    """A model's settings, metrics and times on one fold of the split."""

    settings: dict[str, Any]
    validation: dict[str, float]
    test: dict[str, float]
    fit_seconds: float
    score_seconds: float


@dataclass
class Assessment:
    """A model's results. Metrics and times are means over the folds; a metric that cannot be computed is absent."""

    model: str
    objective: str
    folds: list[FoldResult]
    trials: list[Trial] = field(default_factory=list)
    per_user: PerUser | None = None
    """The objective on test for each user, by code. None if it is not a matter of single users, as coverage is not."""
    seed: int = 0

    @property
    def settings(self) -> dict[str, Any]:
        """The model's whole config. Each fold has a search of its own; these are the last fold's."""
        return self.folds[-1].settings

    @property
    def validation(self) -> dict[str, float]:
        return _means([fold.validation for fold in self.folds])

    @property
    def test(self) -> dict[str, float]:
        return _means([fold.test for fold in self.folds])

    @property
    def fit_seconds(self) -> float:
        return fmean(fold.fit_seconds for fold in self.folds)

    @property
    def score_seconds(self) -> float:
        return fmean(fold.score_seconds for fold in self.folds)

    def save(self, folder: Path) -> None:
        """Write `assessment.json` and `per_user.npz`."""
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "per_user.npz", allow_pickle=False, **(vars(self.per_user) if self.per_user else {}))
        record = {"model": self.model, "objective": self.objective, "seed": self.seed}
        record |= {"folds": [asdict(fold) for fold in self.folds], "trials": [asdict(trial) for trial in self.trials]}
        (folder / "assessment.json").write_text(json.dumps(record, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = json.loads((folder / "assessment.json").read_text(encoding="utf-8"))
        record["folds"] = [FoldResult(**fold) for fold in record["folds"]]
        record["trials"] = [Trial(**trial) for trial in record["trials"]]
        with np.load(folder / "per_user.npz") as saved:
            if saved.files:
                record["per_user"] = PerUser(saved["users"], saved["totals"], saved["weights"], bool(saved["root"]))
        return cls(**record)


def _means(folds: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for fold in folds for name in fold)
    return {name: fmean(fold[name] for fold in folds if name in fold) for name in names}
