"""The second registered model: the best predictor of ratings, built when it is first needed."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError, ShortlistError
from shortlist.evaluation import TEST, TRAIN, VALIDATION, Bench, Metric, SplitSpec
from shortlist.evaluation.scoring import can_score, score_one
from shortlist.evaluation.splits.folds import make_bucket_folds
from shortlist.evaluation.tuning.search import Search
from shortlist.models.base import Model
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.prepare.events import pseudonymous, read_events
from shortlist.pipeline.prepare.identities import pseudonyms
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.train.candidates import MODEL_FAILURES, leave_out, rating_candidates
from shortlist.pipeline.train.registering import register, timed_fit
from shortlist.pipeline.train.training import bench_for, track_trial
from shortlist.pipeline.workspace import Workspace, log
from shortlist.storage.home import write_atomically
from shortlist.tracking import RATING_CHAMPION, saved_model

# Ratings are asked for pairs, past or future, so that is how they are held out whatever the lists' split.
_SPLIT = "pairs:share=0.1"
_RMSE = Metric.parse("rmse")


@dataclass(frozen=True)
class RatingChampion:
    model: str
    validation_rmse: float | None
    model_version: int
    mlflow_run: str
    recipe: str


def current(work: Workspace) -> RatingChampion | None:
    """The one that was built from today's data and settings, if there is one."""
    record = work.home.work / "champion" / "ratings.json"
    found = RatingChampion(**json.loads(record.read_text())) if record.exists() else None
    is_stored = found and saved_model(work.home, found.mlflow_run).exists()
    return found if found and is_stored and found.recipe == current_recipe(work, ratings=True) else None


def build(work: Workspace) -> RatingChampion | None:
    """Choose by RMSE on validation data, refit on all of it, and register. None if the data has no ratings."""
    events, split = read_events(work), SplitSpec.parse(_SPLIT)
    if events.rating is None:
        return None
    folds = [make_bucket_folds(events, split, work.settings.seed)[0].map(_validate_on_test)]
    bench = bench_for(work, pseudonymous(work, events), folds, split)
    data = bench.everything()
    tags = {"interactions_delta_version": work.lake.version("interactions"), "dagster_run_id": work.run_id}
    is_named, results = bool(work.settings.rating_models), []
    for spec in rating_candidates(work.settings, data):
        try:
            results.append((spec, *_validate(work, spec, bench, tags)))
        except MODEL_FAILURES as error:
            leave_out(spec, error, is_named=is_named)
    for spec, model, rmse in sorted(results, key=lambda result: np.inf if result[2] is None else result[2]):
        labels = {"model": spec.name, "stage": "rating champion", **tags}
        try:
            with work.tracker.run(f"rating champion {spec}", labels) as run:
                version = register(work, run, *timed_fit(bench, model, data), RATING_CHAMPION)
        except MODEL_FAILURES as error:
            leave_out(spec, error, is_named=is_named)
        else:
            log.info("Refitted %s on all the ratings", spec)
            recipe = current_recipe(work, ratings=True)
            return _promote(work, RatingChampion(str(spec), rmse, version, run.id, recipe))
    raise ShortlistError("Every default model of ratings failed on this data. Name another in rating_models.")


def _promote(work: Workspace, champion: RatingChampion) -> RatingChampion:
    work.tracker.promote(champion.model_version, RATING_CHAMPION)
    (work.home.work / "champion").mkdir(exist_ok=True)
    write_atomically(work.home.work / "champion" / "ratings.json", json.dumps(asdict(champion)))
    return champion


def _validate_on_test(parts: np.ndarray) -> np.ndarray:
    return np.where(parts == TEST, VALIDATION, TRAIN).astype(np.int8)


def _validate(work: Workspace, spec: ModelSpec, bench: Bench, tags: dict[str, Any]) -> tuple[Model[Any], float | None]:
    """An unfitted model with the chosen settings, and its error."""
    with work.tracker.run(str(spec), {"model": spec.name, "stage": "rating validation", **tags}) as run:
        search = Search(spec, bench, 0, work.settings.tuning, _RMSE)
        settings, holdout = search.run(work.home.root / "tuning", partial(track_trial, run)), bench.validation(0)
        model = spec.build(**settings)
        if not can_score(model, holdout, _RMSE):
            return model, None
        rmse = score_one(bench.fit(model, holdout.data), holdout, _RMSE)
        run.log(model.config.model_dump(mode="json"), {"validation_rmse": rmse})
    log.info("%s: RMSE %.4f on validation", spec, rmse)
    return spec.build(**settings), rmse


def predict(work: Workspace, pairs: pa.Table) -> pa.Table:
    if (champion := current(work)) is None:
        raise InputError(
            "The home's data has no ratings to predict from. Load ratings, naming their column with --rating."
        )
    users = pairs["user_id"].combine_chunks().dictionary_encode()
    customers = pseudonyms(users.dictionary, work.home.secret()).take(users.indices)
    predictions = Recommender.load(saved_model(work.home, champion.mlflow_run)).predict(customers, pairs["item_id"])
    return pairs.select(["user_id", "item_id"]).append_column("prediction", pa.array(predictions))
