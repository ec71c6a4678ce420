"""Candidate generation: each source's best items for a user, merged by weighted reciprocal rank fusion."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array

from shortlist.models.kernels.max_inner_product import MaxInnerProduct
from shortlist.models.kernels.sparse.padded import merge_repeats
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.contributions import largest_links
from shortlist.models.ranker.signals import PREFIX
from shortlist.models.ranker.user_batch import UserBatch

_FROM_LINKS = {
    "ease": ("worth", "last 16"),
    "walk": ("all",),
    "next": ("last 4",),
    "around": ("last 4",),
    "content": ("worth",),
    "id": ("all",),
    "own": ("worth", "lately"),
}
_DEPTH, _SHALLOWEST = 0.6, 50  # a list's share of the candidates: the lists differ, so together they have enough
_DAMPING = 20
_RIDGE = 0.05
NEGLIGIBLE = 0.1  # of the greatest weight
FILLER = {"favourites": NEGLIGIBLE}
"""The one source that always has enough to offer, and so is kept whatever it is worth."""

type Lists = dict[str, np.ndarray]
"""From each source, a row of items for each user, best first and padded with -1."""


def retrieve(batch: UserBatch, rules: Best, width: int, wanted: dict[str, float] | None = None) -> Lists:
    """The lists of the wanted sources, or of all, from the items that `rules` would admit."""
    lists, depth = {}, min(width, max(_SHALLOWEST, int(width * _DEPTH)))
    for name, offer in _sources(batch).items():
        if wanted is None or name in wanted:
            offer(best := rules.fresh(depth))
            lists[name] = best.lists()[0]
    return lists


def _sources(batch: UserBatch) -> dict[str, Callable[[Best], None]]:
    stage = batch.stage
    sources: dict[str, Callable[[Best], None]] = {
        "als": lambda best: batch.als.offer(batch.own, np.arange(len(batch.users)), best),
        "favourites": lambda best: best.offer_in_order(*stage.favourites),
    }
    if stage.peers is not None:
        sources["peers"] = lambda best: best.offer_product(batch.peers["near"], stage.items_by_peer, stage.n_items)
    if stage.episodes is not None:
        sequels = stage.episode_rows[1]
        sources["episodes"] = lambda best: best.offer_product(batch.episodes["then"], sequels, stage.n_items)
    for name, vectors in stage.sorted_audiences.items():
        sources[f"audience: {name}"] = partial(_offer_audience, vectors, batch)
    for name, (histories, links) in _item_to_item(batch).items():
        sources[name] = partial(Best.offer_product, left=histories, right=links, width=stage.n_items)
    return sources | batch.signals.own_sources()


def _offer_audience(vectors: MaxInnerProduct, batch: UserBatch, best: Best) -> None:
    vectors.offer(batch.tastes, best)


def _item_to_item(batch: UserBatch) -> dict[str, tuple[csr_array, Rows]]:
    return {
        f"{link}: {view}": (batch.views[view], rows)
        for link, rows in batch.stage.rows.items()
        for view in _FROM_LINKS[link]
        if view in batch.views
    } | batch.signals.linked_sources()


def main_causes(batch: UserBatch, items: np.ndarray, weights: dict[str, float] | None) -> np.ndarray:
    """For each item, the history's largest term in the weightiest item-to-item source that links to it, or -1."""
    sources, causes = _item_to_item(batch), batch.signals.own_causes(items)
    for name in sources if weights is None else sorted(weights, key=lambda name: -weights[name]):
        if name in sources and len(rows := np.flatnonzero(((causes < 0) & (items >= 0)).any(axis=1))):
            histories, links = sources[name]
            causes[rows] = np.where(causes[rows] < 0, largest_links(histories[rows], links, items[rows]), causes[rows])
    return causes


def _points(depth: int) -> np.ndarray:
    return 1 / (_DAMPING + np.arange(depth, dtype=np.float32))


def weigh(lists: Lists, truth: csr_array) -> dict[str, float]:
    """The sources' fusion weights. Signals displace no other source, and are kept for users who have nothing else."""
    if not (signals := [name for name in lists if name.startswith(PREFIX)]):
        return _fitted_weights(lists, truth)
    together = _fitted_weights(lists, truth)
    others = _fitted_weights({name: items for name, items in lists.items() if name not in signals}, truth)
    return others | {name: together.get(name, NEGLIGIBLE) for name in signals}


def _fitted_weights(lists: Lists, truth: csr_array) -> dict[str, float]:
    """Fit fusion weights by non-negative least squares, leaving out sources that add nothing."""
    items = np.stack(list(lists.values()))
    source, user, place = np.nonzero(items >= 0)
    if not len(source):
        return dict.fromkeys(lists, 1.0)
    cells, rows = np.unique(user * truth.shape[1] + items[source, user, place], return_inverse=True)
    table = np.zeros((len(cells), len(lists)))
    table[rows, source] = _points(items.shape[2])[place]
    chosen = truth[np.divmod(cells, truth.shape[1])].astype(np.float64)
    gramian = table.T @ table
    root = np.linalg.cholesky(gramian + np.eye(len(lists)) * _RIDGE * gramian.diagonal().max())
    weights = nnls(root.T, np.linalg.solve(root, table.T @ chosen))[0]
    weights = weights / weights.max() if weights.any() else np.ones(len(lists))
    return {name: float(weight) for name, weight in zip(lists, weights, strict=True) if weight > NEGLIGIBLE}


def fuse(lists: Lists, weights: dict[str, float], width: int, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """One list of up to `width` for each user, and its items' points."""
    items = np.hstack(list(lists.values()))
    depth = items.shape[1] // len(lists)
    points = np.tile(np.concatenate([weights[name] * _points(depth) for name in lists]), (len(items), 1))
    merge_repeats(items, points, n_items)
    order = np.argsort(-points, axis=1, kind="stable")[:, :width]
    items, points = (np.take_along_axis(part, order, axis=1) for part in (items, points))
    return np.where(points > 0, items, -1), points
