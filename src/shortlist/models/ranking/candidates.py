"""The few items for each user that the ranker takes a close look at."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.best import Best
from shortlist.models.compiled import kernel
from shortlist.models.dataset import Dataset
from shortlist.models.ranking.stage import Stage
from shortlist.models.retail.products import product_rows

SOURCES = [
    ("ease", "all"),
    ("ease", "last 16"),
    ("walk", "all"),
    ("around", "last 4"),
    ("next", "last 4"),
    ("own", "worth"),
    ("content", "all"),
]
_DAMPING = 20


def candidates(
    stage: Stage, data: Dataset, users: np.ndarray, views: dict[str, csr_array], new_best: Callable[[], Best]
) -> tuple[np.ndarray, np.ndarray]:
    """The items that stand highest in the members' lists taken together, padded with -1, and their points."""
    lists = [best.lists()[0] for best in _lists(stage, data, users, views, new_best)]
    depth, items = lists[0].shape[1], np.hstack(lists)
    points = np.tile(1 / (_DAMPING + np.arange(depth, dtype=np.float32)), (len(users), len(lists)))
    _merge_repeats(items, points, data.n_items)
    order = np.argsort(-points, axis=1, kind="stable")[:, :depth]
    items, points = (np.take_along_axis(part, order, axis=1) for part in (items, points))
    return np.where(points > 0, items, -1), points


def _lists(
    stage: Stage, data: Dataset, users: np.ndarray, views: dict[str, csr_array], new_best: Callable[[], Best]
) -> Iterator[Best]:
    stage.als.offer(data, users, best := new_best())
    yield best
    (best := new_best()).offer_in_order(*stage.favourites)
    yield best
    for link, view in SOURCES:
        if link in stage.links and view in views:
            best, rows = new_best(), np.arange(len(users))[:, None]
            for row, (items, scores) in zip(
                rows, product_rows(views[view], stage.rows[link], data.n_items), strict=True
            ):
                best.offer(scores[None], row, items)
            yield best


@kernel
def _merge_repeats(items: np.ndarray, points: np.ndarray, n_items: int) -> None:
    """Move the points of each row's items to their first places."""
    sums = np.zeros(n_items + 1, np.float32)
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            sums[item] += points[row, place]
        sums[-1] = 0
        for place, item in enumerate(items[row]):
            points[row, place], sums[item] = sums[item], 0
