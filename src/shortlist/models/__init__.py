"""Recommendation models, and what it takes to write one. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shortlist.models.base import Model, ModelConfig, Range, RatingModel, SearchSpace
    from shortlist.models.conformance import check_model
    from shortlist.models.dataset import Dataset
    from shortlist.models.events import Events
    from shortlist.models.factorisation.base import FactorModel
    from shortlist.models.kernels.compiled import kernel
    from shortlist.models.kernels.threads import run_blocks
    from shortlist.models.kernels.top_k import Best
    from shortlist.models.recommender import Recommender
    from shortlist.models.registry import ModelSpec
    from shortlist.models.rules.business_rules import Rules

_MODULES = {
    "Model": "base",
    "ModelConfig": "base",
    "Range": "base",
    "RatingModel": "base",
    "SearchSpace": "base",
    "Best": "kernels.top_k",
    "kernel": "kernels.compiled",
    "check_model": "conformance",
    "Dataset": "dataset",
    "Events": "events",
    "FactorModel": "factorisation.base",
    "Recommender": "recommender",
    "ModelSpec": "registry",
    "Rules": "rules.business_rules",
    "run_blocks": "kernels.threads",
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
