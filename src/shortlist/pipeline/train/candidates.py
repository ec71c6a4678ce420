"""Which models a run compares, and the checks on settings that can be made before any work."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shortlist.config.lists import WITH_OWN_ITEMS, naming_list
from shortlist.config.settings import Settings
from shortlist.engine import check_engine, has_mllib
from shortlist.errors import InputError, JobFailed, ShortlistError, Unreachable
from shortlist.evaluation import Metric, SplitSpec, TuningSettings, check_tuning
from shortlist.models.base import Model
from shortlist.models.dataset import Dataset
from shortlist.models.fitting import fits_on_buckets, refusal
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.publish.rules import check_rules
from shortlist.pipeline.train.placement import too_large_to_gather
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.locations import locate

# Simplest first, since the first wins when there is too little data to choose by.
DEFAULT_MODELS = ("popular", "als", "rp3beta", "ease", "ranker", "als-explicit", "sgd")
_QUICK_TO_TUNE, _TRIALS, _PAIRS_TO_TUNE_ON = ("als", "rp3beta", "ease"), 8, 50_000
_LARGEST_QUICK_EASE = 5000
_PAIRS_FOR_ALSO_RANS = 2_000_000
_LIGHTER = {"als": "als:rank=64,iterations=6"}
DEFAULT_RATING_MODELS = ("biases", "item-based", "bpmf")
_MANY_RATINGS = 3_000_000
MODEL_FAILURES = (ShortlistError, MemoryError, ArithmeticError, ValueError)
"""What one model can raise while the others work. NumPy's `LinAlgError` is a `ValueError`."""


def candidates(*lists: Settings) -> dict[str, ModelSpec]:
    """Each model that any of some lists compares, under a key that can name an asset or a folder."""
    specs = {str(spec): spec for settings in lists for spec in map(ModelSpec.parse, _model_names(settings))}
    keyed: dict[str, ModelSpec] = {}
    uses: Counter[str] = Counter()
    for spec in specs.values():
        key = re.sub(r"[^A-Za-z0-9]+", "_", spec.name).strip("_").lower()
        uses[key] += 1
        keyed[key if uses[key] == 1 else f"{key}_{uses[key]}"] = spec
    return keyed


def list_candidates(work: Workspace) -> dict[str, ModelSpec]:
    """One list's models, in its own order, under the keys that they have among those of all the home's lists."""
    keys = {str(spec): key for key, spec in candidates(*(one.settings for one in work.all_lists())).items()}
    return {keys[str(spec)]: spec for spec in candidates(work.settings).values()}


def _model_names(settings: Settings) -> tuple[str, ...]:
    baseline = ["frequent"] if settings.purpose in WITH_OWN_ITEMS else []
    return settings.models or (*baseline, *DEFAULT_MODELS, *(["mllib-als"] if has_mllib(settings) else []))


def why_left_out(spec: ModelSpec, data: Dataset, settings: Settings) -> str | None:
    """Why a default model is not compared on this data. A model that the user named is, or else it is an error."""
    if not settings.models and (reason := _why_not_worth_it(spec.build(), data, settings)):
        return reason
    return _why_it_cannot_learn(spec, data, is_named=bool(settings.models))


def leave_out(spec: ModelSpec, error: Exception, *, is_named: bool) -> str:
    """Warn that a default model failed, and return why. For one that the user named, raise."""
    is_explained = isinstance(error, ShortlistError)
    if isinstance(error, Unreachable | JobFailed) or (is_named and is_explained):
        raise error
    reason = str(error) if is_explained else f"{type(error).__name__}: {error}"
    if is_named:
        raise ShortlistError(f"Model '{spec}' failed on this data ({reason}). Choose another.") from error
    log.warning("%s is left out, as it failed: %s", spec, reason)
    return reason


def _why_it_cannot_learn(spec: ModelSpec, data: Dataset, is_named: bool) -> str | None:
    model = spec.build()
    reason = too_large_to_gather(model, data) or refusal(model, data)
    if reason and is_named:
        raise InputError(f"Model '{spec.name}' {reason}. Choose another: `shortlist models` lists them.")
    if not (reason or data.stored is None or fits_on_buckets(model)):
        log.info("%s fits on one machine only, so the data is gathered there", spec)
    return reason


def _why_not_worth_it(model: Model[Any], data: Dataset, settings: Settings) -> str | None:
    is_wide = min(data.n_users, int(np.count_nonzero(data.popularity))) > _LARGEST_QUICK_EASE
    if model.name == "ease" and (is_wide or data.n_pairs > _PAIRS_FOR_ALSO_RANS):
        return "is slow at this size, and is part of ranker"
    for_ratings = Metric.parse(settings.tuning.metric).needs_predictions
    if for_ratings and not model.predicts_ratings and model.name != "popular":
        return "predicts no ratings"
    if not for_ratings and (model.predicts_ratings or model.needs_spark) and data.n_pairs > _PAIRS_FOR_ALSO_RANS:
        return "seldom makes the best lists, and is slow at this size"
    return None


def lighter(spec: ModelSpec) -> ModelSpec:
    """A default model with the settings that it has as a part of `ranker` on large data."""
    return ModelSpec.parse(_LIGHTER.get(str(spec), str(spec)))


def can_be_lighter(data: Dataset, settings: Settings) -> bool:
    return not settings.models and settings.tuning == TuningSettings() and data.n_pairs > _PAIRS_FOR_ALSO_RANS


def tuning_for(spec: ModelSpec, data: Dataset, settings: Settings) -> TuningSettings:
    """A default run spends a few trials on small data, where the ranker has little to learn from."""
    by_default = settings.tuning.trials is None and not settings.models
    if by_default and spec.name in _QUICK_TO_TUNE and data.n_pairs <= _PAIRS_TO_TUNE_ON:
        return settings.tuning.model_copy(update={"trials": _TRIALS})
    return settings.tuning


def rating_candidates(settings: Settings, data: Dataset) -> list[ModelSpec]:
    """The models that compete to predict ratings."""
    if settings.rating_models:
        named = [ModelSpec.parse(text) for text in settings.rating_models]
        for spec in named:
            _why_it_cannot_learn(spec, data, is_named=True)
        return named
    # With more ratings, fewer draws are needed and each costs more.
    lighter = {"bpmf": "bpmf:iterations=40"} if data.rating_stats.count > _MANY_RATINGS else {}
    specs = [ModelSpec.parse(lighter.get(name, name)) for name in DEFAULT_RATING_MODELS]
    return [spec for spec in specs if not _why_it_cannot_learn(spec, data, is_named=False)] or [ModelSpec("sgd")]


def _check_list(settings: Settings, base: Path) -> None:
    try:
        specs = candidates(settings).values()
        needing_spark = [spec.name for spec in specs if spec.model_class.needs_spark]
    except InputError as error:
        raise InputError(f"models: {error}") from None
    if needing_spark and not has_mllib(settings):
        raise InputError(f"Model '{needing_spark[0]}' trains on Apache Spark. Add --spark local, or use 'als'.")
    check_rules(settings.rules, base, settings.top)


def check_settings(settings: Settings, base: Path, lists: Mapping[str, Settings] | None = None) -> None:
    """Raise `InputError` for whatever would stop a run halfway. `lists` are those of the run, if not all."""
    check_engine(settings)
    check_tuning(settings.tuning)
    for name, own in (lists or {name: settings.for_list(name) for name in settings.list_names}).items():
        with naming_list(name):
            _check_list(own, base)
    for spec in map(ModelSpec.parse, settings.rating_models):
        if not spec.build().predicts_ratings:
            raise InputError(f"Model '{spec.name}' predicts no ratings. Use one that does, such as 'sgd'.")
    if settings.split and (file := SplitSpec.parse(settings.split).file) and not locate(file, base).exists():
        raise InputError(f"The split's file {file} does not exist. Check its path.")
    if settings.validation.expectations:
        from shortlist.expectations.custom import build

        build(settings.validation.expectations)
