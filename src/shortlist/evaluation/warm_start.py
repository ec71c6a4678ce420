"""Hands a fitted model on to the next fit, whose data extends its own."""

from typing import Any

import pyarrow as pa

from shortlist.models.base import Model
from shortlist.models.recommender import Recommender


class WarmStart:
    """The latest of a model's fits on the training part, then with the validation part too, and then on everything.

    Each fit learns only from those before it, so none has seen the part on which it is measured.
    """

    def __init__(self) -> None:
        self._latest: tuple[Model[Any], pa.Array] | None = None

    def apply(self, model: Model[Any], *, final: bool) -> None:
        if model.learns_from_earlier_fits:
            model.is_provisional = not final
        if self._latest and self._latest[0].config == model.config and type(self._latest[0]) is type(model):
            model.warm_start(*self._latest, final)
            self._latest = None

    def keep(self, fitted: Recommender) -> None:
        if fitted.model.learns_from_earlier_fits:
            self._latest = fitted.model, fitted.data.item_ids
