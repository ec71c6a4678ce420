"""Sets up the bench on which models are fitted and measured, for a home or for a frame."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shortlist.config.settings import Settings
from shortlist.evaluation import Bench, SplitSpec, default_split
from shortlist.evaluation.splits.folds import make_bucket_folds
from shortlist.models.base import Model
from shortlist.models.buckets import Buckets
from shortlist.models.events import Events
from shortlist.models.factorisation.mllib import MllibAls, Trainer
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.scope import Scope
from shortlist.readers import read_pairs
from shortlist.storage.locations import locate

# What a model that holds data out for itself should imitate.
_INNER_HOLDOUT = {"date": "date", "rolling": "date", "latest": "latest", "last": "latest"}
_INNER_HOLDOUT |= dict.fromkeys(("pairs", "random", "kfold"), "pairs")


def split_events(events: Events, settings: Settings, base: Path) -> tuple[SplitSpec, list[Buckets[np.ndarray]]]:
    spec = SplitSpec.parse(settings.split) if settings.split else default_split(events)
    pairs = read_pairs(locate(spec.file, base)) if spec.file else None
    return spec, make_bucket_folds(events, spec, settings.seed, pairs)


def make_bench(
    events: Events,
    folds: Sequence[Buckets[np.ndarray]],
    split: SplitSpec,
    settings: Settings,
    rules: Rules | None,
    scope: Scope | None,
    trainer: Callable[[], Trainer] | None = None,
) -> Bench:
    def prepare(model: Model[Any]) -> None:
        if isinstance(model, MllibAls) and trainer:
            model.use_trainer(trainer())
        if getattr(model.config, "holdout", None) == "auto" and split.kind in _INNER_HOLDOUT:
            model.config = model.config.model_copy(update={"holdout": _INNER_HOLDOUT[split.kind]})

    policy: dict[str, Any] = settings.training.model_dump() | {"repeat": settings.rules.repeat}
    measuring: dict[str, Any] = {"top": settings.top, "most_users": settings.evaluation_users}
    return Bench(events, folds, seed=settings.seed, rules=rules, scope=scope, prepare=prepare, **measuring, **policy)
