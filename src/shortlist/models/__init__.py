"""Recommendation models, and what it takes to write one. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shortlist.models.base import Model, ModelConfig, Range, RatingModel, SearchSpace
    from shortlist.models.best import Best
    from shortlist.models.compiled import kernel
    from shortlist.models.conformance import check_model
    from shortlist.models.dataset import Dataset
    from shortlist.models.events import Events
    from shortlist.models.factors import FactorModel
    from shortlist.models.recommender import Recommender
    from shortlist.models.registry import ModelSpec
    from shortlist.models.rules import Rules
    from shortlist.models.threads import run_blocks

_MODULES = {
    "Model": "base",
    "ModelConfig": "base",
    "Range": "base",
    "RatingModel": "base",
    "SearchSpace": "base",
    "Best": "best",
    "kernel": "compiled",
    "check_model": "conformance",
    "Dataset": "dataset",
    "Events": "events",
    "FactorModel": "factors",
    "Recommender": "recommender",
    "ModelSpec": "registry",
    "Rules": "rules",
    "run_blocks": "threads",
}

__all__ = [
    "Best",
    "Dataset",
    "Events",
    "FactorModel",
    "Model",
    "ModelConfig",
    "ModelSpec",
    "Range",
    "RatingModel",
    "Recommender",
    "Rules",
    "SearchSpace",
    "check_model",
    "kernel",
    "run_blocks",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
