"""Describes each candidate of a block of users to the trees."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.ranking.facts import PERIODS
from shortlist.models.ranking.histories import Histories, halved
from shortlist.models.ranking.links import linked_sums
from shortlist.models.ranking.stage import Stage
from shortlist.models.ranking.trending import Clock
from shortlist.models.retail.products import Rows
from shortlist.models.simd import padded

Columns = Iterator[tuple[str, np.ndarray]]
"""Named features, each of which broadcasts to users by candidates."""

_VIEWS_OF_LINKS = {
    "ease": ("all", "worth", "last 1", "last 4", "last 16", "lately"),
    "walk": ("all", "worth", "last 4", "last 16", "lately"),
    "next": ("all", "last 1", "last 4", "last 16", "lately"),
    "around": ("all", "worth", "last 1", "last 4", "last 16", "lately"),
    "content": ("all", "worth", "last 4"),
    "id": ("all", "last 4"),
    "own": ("worth", "last 16", "lately"),
}
_TASTES = ("popularity", "audience", "rating", "price", "age", "mean age", "lateness")


class Block:
    """Some users, with their histories seen in several ways."""

    def __init__(self, stage: Stage, data: Dataset, users: np.ndarray) -> None:
        self.stage, self.users, self.histories = stage, users, Histories(data, users)

    @cached_property
    def ages(self) -> np.ndarray:
        assert self.stage.clock is not None
        return Clock(*self.stage.clock).ages(self.histories.moments)

    @cached_property
    def away(self) -> np.ndarray:
        """The age of each user's last event."""
        return -self.histories.highest(-self.ages)

    @cached_property
    def views(self) -> dict[str, csr_array]:
        histories = self.histories
        weights = {"all": histories.weights(0), "worth": histories.worth}
        if self.stage.clock is not None:
            weights |= {f"last {steps}": histories.weights(steps) for steps in (1, 4, 16)}
            weights["lately"] = halved((self.ages - histories.per_pair(self.away)) / 0.2)
        return {name: histories.shares(values) for name, values in weights.items()}

    def features(self, items: np.ndarray, points: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The names, and an array of features by users by candidates."""
        columns = {"points": points}
        for part in (self._links, self._factors, self._facts, self._times):
            columns.update(part(items))
        table = np.empty((len(columns), *items.shape), np.float32)
        for row, values in zip(table, columns.values(), strict=True):
            row[:] = values
        return list(columns), table

    def _links(self, items: np.ndarray) -> Columns:
        pairs, lanes = Rows.of(self.histories.pairs), list(self.views)
        weights = padded(np.column_stack([view.data for view in self.views.values()]))
        for link, rows in self.stage.rows.items():
            sums, strongest = linked_sums(pairs, weights, rows, items)
            yield f"{link}: strongest", strongest
            yield f"{link}: total", sums[:, :, 0] * self.histories.sizes[:, None]
            for view in _VIEWS_OF_LINKS[link]:
                if view in lanes:
                    yield f"{link}: {view}", _relative(sums[:, :, lanes.index(view)], items)

    def _factors(self, items: np.ndarray) -> Columns:
        als, directions = self.stage.als, self.stage.directions
        scores = (als.item_factors[items] @ als.user_factors[self.users][:, :, None])[:, :, 0]
        yield "als: score", scores
        yield "als: relative", _relative(scores, items)
        views = [name for name in ("all", "last 1", "last 4", "last 16") if name in self.views]
        cosines = directions[items] @ np.stack([self.views[name] @ directions for name in views], axis=2)
        for lane, name in enumerate(views):
            yield f"als: {name}", cosines[:, :, lane]

    def _facts(self, items: np.ndarray) -> Columns:
        yield "user: items", self.histories.sizes[:, None]
        for name, values in self.stage.facts.items():
            yield f"item: {name}", values[items]
            for view in ("all", "last 4"):
                if name in _TASTES and view in self.views:
                    yield f"{name} above {view}", values[items] - (self.views[view] @ values)[:, None]

    def _times(self, items: np.ndarray) -> Columns:
        stage, histories = self.stage, self.histories
        if stage.calendar is None or stage.period_starts is None:
            return
        yield "user: away", self.away[:, None]
        yield "user: tenure", (histories.highest(self.ages) - self.away)[:, None]
        yield "user: last visit", histories.mean((histories.steps_back == 0) * 1.0)[:, None] * histories.sizes[:, None]
        yield "age when last seen", stage.facts["age"][items] - self.away[:, None]
        periods = np.searchsorted(stage.period_starts, histories.moments).clip(max=PERIODS - 1)
        shape, views = (len(items), PERIODS), ("all", "last 1")
        active = [
            csr_array((self.views[name].data, periods, histories.pairs.indptr), shape).toarray() for name in views
        ]
        shares = stage.calendar[items] @ np.stack(active, axis=2)
        for lane, name in enumerate(views):
            yield f"calendar: {name}", shares[:, :, lane]
            yield f"calendar: {name} lift", shares[:, :, lane] / np.exp(stage.facts["popularity"][items])


def _relative(scores: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Against the root mean square of the user's candidates, so that it means the same for every user."""
    scores = np.where(items >= 0, scores, 0)
    return scores / np.sqrt((scores**2).mean(axis=1, keepdims=True)).clip(min=1e-20)
