"""The features of each user and candidate."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, load, prefetch, splat, total
from shortlist.models.ranker.features.items import PERIODS
from shortlist.models.ranker.features.links import Sources
from shortlist.models.ranker.retrieval import Retrieval
from shortlist.models.ranker.user_batch import UserBatch

type Columns = Iterator[tuple[str, np.ndarray]]
"""Named features, each of which broadcasts to users by candidates."""

VIEWS_OF_LINKS = {
    "ease": ("all", "worth", "last 4", "last 16", "lately"),
    "walk": ("all", "worth", "last 16"),
    "next": ("last 1", "last 4", "last 16"),
    "around": ("worth", "last 1", "last 4"),
    "content": ("all", "worth", "last 4"),
    "id": ("all", "last 4"),
    "own": ("worth", "last 16", "lately"),
}
_TASTES = ("popularity", "audience", "rating", "price", "age", "mean age", "lateness")


def pair_features(batch: UserBatch, items: np.ndarray, points: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The features' names, and an array of features by users by candidates."""
    columns = {"points": points}
    for part in (_links, _peers, _episodes, _factors, _item_features, _groups, _times):
        columns.update(part(batch, items))
    columns.update(batch.signals.features(items))
    table = np.empty((len(columns), *items.shape), np.float32)
    for row, values in zip(table, columns.values(), strict=True):
        row[:] = values
    return list(columns), table


def feature_names(stage: Retrieval, data: Dataset) -> list[str]:
    """The features that a first stage gives, in order."""
    batch = UserBatch(stage, data, np.flatnonzero(data.per_user)[:1])
    return pair_features(batch, np.zeros((1, 1), np.int32), np.ones((1, 1), np.float32))[0]


def _links(batch: UserBatch, items: np.ndarray) -> Columns:
    sources = Sources(batch.views)
    for link, rows in batch.stage.rows.items():
        linked = sources.follow(rows, batch.stage.n_items, items)
        for view in VIEWS_OF_LINKS[link]:
            if view in linked.sums:
                yield f"{link}: {view}", _relative(linked.sums[view], items)
        if link != "own":
            yield f"{link}: strongest", linked.strongest
            yield f"{link}: total", linked.sums["all"] * batch.histories.sizes[:, None]
        if link in ("ease", "walk"):
            yield f"{link}: squares", _relative(np.sqrt(linked.squares), items)
            yield f"{link}: reach", linked.number / batch.histories.sizes[:, None].clip(min=1)


def _peers(batch: UserBatch, items: np.ndarray) -> Columns:
    if batch.stage.peers is None:
        return
    linked = Sources(batch.peers).follow(batch.stage.items_by_peer, batch.stage.n_items, items)
    yield "peers: count", linked.number
    yield "peers: total", linked.sums["nearest"]
    for name, sums in linked.sums.items():
        yield f"peers: {name}", _relative(sums, items)


def _episodes(batch: UserBatch, items: np.ndarray) -> Columns:
    if batch.stage.episodes is not None:
        linked = Sources(batch.episodes).follow(batch.stage.episode_rows[1], batch.stage.n_items, items)
        yield "episodes: total", linked.sums["then"]
        for name, sums in linked.sums.items():
            yield f"episodes: {name}", _relative(sums, items)


def _factors(batch: UserBatch, items: np.ndarray) -> Columns:
    stage, directions = batch.stage, batch.stage.directions
    scores = _products(stage.als.item_factors, items, batch.als.user_factors)[0]
    yield "als: score", scores
    yield "als: relative", _relative(scores, items)
    for name, model in stage.other_factors.items():
        yield f"als: {name}", _relative(_products(model.item_factors, items, model.solve_users(batch.own))[0], items)
    views = [name for name in ("all", "last 1", "last 4", "last 16") if name in batch.views]
    cosines = _products(directions, items, *(batch.views[name] @ directions for name in views))
    yield from zip((f"als: {name}" for name in views), cosines, strict=True)
    for name, vectors in stage.audiences.items():
        yield f"audience: {name}", _relative(_products(vectors, items, batch.tastes)[0], items)


def _item_features(batch: UserBatch, items: np.ndarray) -> Columns:
    yield "user: items", batch.histories.sizes[:, None]
    for name, values in batch.stage.item_features.items():
        yield f"item: {name}", (own := values[items])
        for view in ("all", "last 4"):
            if name in _TASTES and view in batch.views:
                yield f"gap: {name}, {view}", own - (batch.views[view] @ values)[:, None]


def _groups(batch: UserBatch, items: np.ndarray) -> Columns:
    stage = batch.stage
    if stage.traits is not None and stage.leanings is not None:
        yield "traits: leaning", _products(stage.leanings, items, stage.traits_for(batch.own.user_ids))[0]
    if stage.category is not None:
        usual = np.bincount(stage.category, np.exp(stage.item_features["popularity"]))
        rows, wanted = np.arange(len(items))[:, None], stage.category[items]
        for view in ("worth", "last 4"):
            if view in batch.views:
                shares = _by_label(batch.views[view], stage.category[batch.histories.pairs.indices], len(usual))
                yield f"category: {view}", (share := shares[rows, wanted].toarray())
                yield f"category: {view} lift", share / usual[wanted]


def _times(batch: UserBatch, items: np.ndarray) -> Columns:
    stage, histories = batch.stage, batch.histories
    if stage.calendar is None or stage.period_starts is None:
        return
    yield "user: away", batch.away[:, None]
    yield "user: tenure", (histories.highest(batch.ages) - batch.away)[:, None]
    yield "user: last visit", (histories.mean((histories.steps_back == 0) * 1.0) * histories.sizes)[:, None]
    yield "gap: age when last seen", stage.item_features["age"][items] - batch.away[:, None]
    periods, views = np.searchsorted(stage.period_starts, histories.moments), ("all", "last 1")
    active = (_by_label(batch.views[name], periods, PERIODS).toarray() for name in views)
    for name, shares in zip(views, _products(stage.calendar, items, *active), strict=True):
        yield f"calendar: {name}", shares
        yield f"calendar: {name} lift", shares / np.exp(stage.item_features["popularity"][items])


def _products(vectors: np.ndarray, items: np.ndarray, *users: np.ndarray) -> np.ndarray:
    """For each of some sets of users' vectors, their products with their candidates'."""
    return _multiply(np.ascontiguousarray(vectors, np.float32), items, np.array(users, np.float32, order="C"))


@kernel
def _multiply(vectors: np.ndarray, items: np.ndarray, users: np.ndarray) -> np.ndarray:
    width, products = vectors.shape[1], np.empty((len(users), *items.shape), np.float32)
    whole, own = width - width % LANES, users.reshape(-1, width)
    for row in range(len(items)):
        for place in range(items.shape[1]):
            item = max(items[row, place], 0)
            prefetch(vectors, max(items[row, min(place + 4, items.shape[1] - 1)], 0), 0)
            for kind in range(len(users)):
                user, lanes, rest = kind * len(items) + row, splat(0), np.float32(0)
                for at in range(0, whole, LANES):
                    lanes = lanes + load(vectors, item, at) * load(own, user, at)
                for at in range(whole, width):
                    rest += vectors[item, at] * own[user, at]
                products[kind, row, place] = total(lanes) + rest
    return products


def _by_label(view: csr_array, labels: np.ndarray, n_labels: int) -> csr_array:
    """Users by labels, given the label of each pair."""
    sums = csr_array((view.data, labels, view.indptr), shape=(view.shape[0], n_labels), copy=True)
    sums.sum_duplicates()
    return sums


def _relative(scores: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Scores divided by the root mean square of the user's candidates, so that users are comparable."""
    scores = np.where(items >= 0, scores, 0)
    return scores / np.sqrt((scores**2).mean(axis=1, keepdims=True)).clip(min=1e-20)
