"""The checks themselves. Each takes a `Subject` and raises `Unmet` to say what is wrong."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from shortlist.models.base import Model, Range
from shortlist.models.baselines.popular import Popular
from shortlist.models.conformance.planted import GROUPS, IDLE_ITEM, IDLE_USER, ITEMS, USERS, plant
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, encode
from shortlist.models.kernels.threads import using_threads
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

TOP = 5


class Unmet(Exception):
    """A model does not do what a check expects."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unmet(otherwise)


class Subject:
    """A model under test, fitted once to the planted data for the checks to share."""

    def __init__(self, spec: ModelSpec, prepare: Callable[[Model[Any]], None] | None) -> None:
        self.spec, self.prepare, self.planted = spec, prepare, plant()

    def fit(self, data: Dataset | None = None, threads: int = 3) -> Recommender:
        model = self.spec.build()
        if self.prepare:
            self.prepare(model)
        with using_threads(threads):
            return Recommender.fit(model, data or self.planted.dataset(), seed=7)

    @cached_property
    def fitted(self) -> Recommender:
        return self.fit()

    def answers(self, recommender: Recommender) -> tuple[pa.Table, list[float]]:
        """Every user's list, and the predictions for the test pairs if the model makes any."""
        predicted = self.predictions(recommender).tolist() if recommender.model.predicts_ratings else []
        return recommender.recommend(n=TOP), predicted

    def predictions(self, recommender: Recommender) -> np.ndarray:
        return recommender.predict(self.planted.test["user_id"], self.planted.test["item_id"])

    def rmse(self, predictions: np.ndarray | float) -> float:
        return float(np.sqrt(np.mean((predictions - self.planted.test["rating"].to_numpy()) ** 2)))

    def share_in_own_group(self, recommender: Recommender) -> float:
        users = np.arange(1, USERS + 1)
        return float(np.mean(recommender.top(users, TOP).items % GROUPS == users[:, None] % GROUPS))


def settings_round_trip(subject: Subject) -> None:
    family, config = subject.spec.model_class, subject.spec.build().config
    expect(family.Config.parse(config.model_dump(mode="json"), "JSON") == config, "its settings change through JSON")
    for key, span in family.space.items():
        for value in (span.low, span.high) if isinstance(span, Range) else span:
            family.Config.parse({key: value}, "Its search space")


def leaves_its_input_unchanged(subject: Subject) -> None:
    used, fresh = subject.fitted.data, subject.planted.dataset()
    subject.answers(subject.fitted)
    subject.fitted.model.fold_in(used)
    names = [field.name for field in fields(Dataset)] + ["binary", "ratings", "popularity", "known_items"]
    for name in names:
        expect(_same(getattr(used, name), getattr(fresh, name)), f"it changed the dataset's `{name}`")


def scores_a_fresh_block(subject: Subject) -> None:
    model, data, users = subject.fitted.model, subject.fitted.data, np.array([9, 2, 0, 9])
    scores = model.score(data, users)
    expect(scores.shape == (len(users), data.n_items), "`score` must return one row per user and one column per item")
    expect(scores.dtype == np.float32, "`score` must return float32")
    expect(not np.shares_memory(scores, model.score(data, users)), "`score` must return a new array each time")
    alone = model.score(data, users[1:2])[0]
    expect(np.allclose(alone, scores[1], 1e-3, 1e-4, equal_nan=True), "a user's scores depend on the rest of the block")
    lists = subject.fitted.top(users[1:2], TOP)
    chosen = slice(lists.from_model[0])
    expect(
        np.allclose(alone[lists.items[0, chosen]], lists.scores[0, chosen], 1e-3, 1e-4), "`offer` and `score` differ"
    )


def learns_the_planted_pattern(subject: Subject) -> None:
    """It finds the pattern in its lists or in its ratings: a good predictor can make poor lists."""
    fitted = subject.fitted
    if not fitted.model.personal:
        return
    share = subject.share_in_own_group(fitted)
    by_ratings = fitted.model.predicts_ratings and (
        subject.rmse(subject.predictions(fitted)) < 0.8 * subject.rmse(float(fitted.data.ratings.data.mean()))
    )
    expect(
        share >= 0.6 or by_ratings,
        f"only {share:.0%} of its recommendations are from the user's own group. "
        "If it is a baseline that treats everyone alike, set `personal = False`",
    )


def repeats_on_any_number_of_threads(subject: Subject) -> None:
    with using_threads(1):
        again = subject.answers(subject.fit(threads=1))
    with using_threads(3):
        expect(again == subject.answers(subject.fitted), "the same data and seed gave different results")


def survives_saving_and_loading(subject: Subject) -> None:
    with TemporaryDirectory() as folder:
        subject.fitted.save(folder)
        loaded = Recommender.load(folder)
    expect(subject.answers(loaded) == subject.answers(subject.fitted), "it answers differently once loaded")
    expect(loaded.similar_items(TOP) == subject.fitted.similar_items(TOP), "its similar items differ once loaded")
    before, after = (subject.answers(side.for_histories(subject.planted.train)) for side in (subject.fitted, loaded))
    expect(before == after, "it folds users in differently once loaded")


def handles_unknown_and_idle_ids(subject: Subject) -> None:
    fitted = subject.fitted
    lists = fitted.recommend(["stranger", IDLE_USER], TOP)
    expect(lists["source"].to_pylist() == [Popular.name] * 2 * TOP, "users with no history must get popular items")
    histories = pa.table({"user_id": ["a", "a", "b"], "item_id": ["item 1", "novelty", "novelty"]})
    folded = fitted.for_histories(histories).recommend(n=TOP)
    expect(len(folded) == 2 * TOP, "histories of bare or unknown item ids must still get full lists")
    if fitted.model.predicts_ratings:
        users, items = ["stranger", IDLE_USER, "user 1"], ["novelty", IDLE_ITEM, "item 1"]
        ratings = fitted.predict(np.repeat(users, 3).tolist(), items * 3)
        expect(((ratings >= 1) & (ratings <= 5)).all(), "a prediction is off the rating scale")


def learns_from_a_single_pair(subject: Subject) -> None:
    events = Events.from_arrow(subject.planted.train.slice(0, 1), catalogue=subject.planted.catalogue)
    data = Dataset.from_events(events)
    if not subject.spec.model_class.unsuited(data):
        expect(len(subject.fit(data).recommend(n=TOP)) == TOP, "the one user got no full list")


def folds_in_as_it_trained(subject: Subject) -> None:
    fitted, train = subject.fitted, subject.planted.train
    some = pa.array([f"user {code}" for code in range(USERS - 1, 0, -3)])
    before = subject.answers(fitted)
    folded = fitted.for_histories(train.filter(pc.is_in(train["user_id"], some)))
    expect(subject.answers(fitted) == before, "`fold_in` changed the model that it was called on")
    if fitted.model.personal:
        ours, theirs = (side.top(encode(some, side.data.user_ids), TOP).items for side in (fitted, folded))
        shared = float((ours[:, :, None] == theirs[:, None, :]).any(axis=2).mean())
        expect(shared >= 0.8, f"the same histories, folded in under other codes, keep only {shared:.0%} of their lists")


def lists_exactly_n_unseen_items(subject: Subject) -> None:
    fitted, data = subject.fitted, subject.fitted.data
    for n in (1, 20, 10**9):
        lists = fitted.top(np.arange(data.n_users), n)
        for user, (row, scores) in enumerate(zip(lists.items, lists.scores, strict=True)):
            seen, items = data.seen.indices[data.seen.indptr[user] : data.seen.indptr[user + 1]], row[row >= 0]
            expect(len(set(items)) == len(items) == min(n, ITEMS + 1 - len(seen)), "a list is short or has repeats")
            expect(data.known_items[items].all() and not set(items) & set(seen), "a list holds a seen or unknown item")
            expect(np.isfinite(scores).all() and (scores[1:] <= scores[:-1]).all(), "scores rise or are not finite")


def beats_the_trivial_baselines(subject: Subject) -> None:
    fitted = subject.fitted
    if not fitted.model.personal:
        return
    popular = Recommender.fit(ModelSpec(Popular.name).build(), fitted.data)
    expect(subject.share_in_own_group(fitted) > subject.share_in_own_group(popular), "its lists lose to popularity")
    if fitted.model.predicts_ratings:
        error, trivial = subject.rmse(subject.predictions(fitted)), subject.rmse(float(fitted.data.ratings.data.mean()))
        expect(error < trivial, f"its RMSE is {error:.3f}, and that of the mean rating is {trivial:.3f}")


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, Events):
        return all(_same(getattr(left, field.name), getattr(right, field.name)) for field in fields(left))
    if isinstance(left, csr_array):
        return all(_same(getattr(left, part), getattr(right, part)) for part in ("data", "indices", "indptr"))
    return np.array_equal(left, right, equal_nan=True) if isinstance(left, np.ndarray) else left == right


REQUIRED = [
    settings_round_trip,
    leaves_its_input_unchanged,
    scores_a_fresh_block,
    learns_the_planted_pattern,
    repeats_on_any_number_of_threads,
    survives_saving_and_loading,
    handles_unknown_and_idle_ids,
    learns_from_a_single_pair,
    folds_in_as_it_trained,
    lists_exactly_n_unseen_items,
]
ADVISED = [beats_the_trivial_baselines]
