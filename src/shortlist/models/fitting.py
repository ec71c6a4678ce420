"""What is decided before a model is fitted: whether it can learn from the data, where, and from which items."""

from typing import Any

import numpy as np

from shortlist.errors import InputError
from shortlist.models.base import Model
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, worth_leaving_out


def fits_on_buckets(model: Model[Any]) -> bool:
    """Whether its `fit` is declared `on_buckets`. That of a subclass with a `fit` of its own is not."""
    return getattr(type(model).fit, "on_buckets", False)


def scores_on_buckets(model: Model[Any]) -> bool:
    """Whether, once fitted, it scores a bucket's users without the pairs of any others."""
    return model.items_only or fits_on_buckets(model)


def refusal(model: Model[Any], data: Dataset) -> str | None:
    """`Model.refusal` for data in any number of buckets. It gathers the data only if fitting the model would."""
    if data.stored is None or not fits_on_buckets(model):
        return model.refusal(data.gathered())
    if not (reason := model.refusal(data.without_users())):
        return None
    return reason if all(data.buckets.collect(model.refusal)) else None


def require_learnable(model: Model[Any], data: Dataset) -> None:
    if not data.n_pairs:
        if data.events is not None and data.amount is not None and _only_refunds(data.events):
            raise InputError(
                "Every amount is negative, which means a refund, so there is nothing to learn from. "
                "Write spending as positive amounts."
            )
        raise InputError("There are no interactions to learn from. Add data, or lower the minimum counts.")
    if reason := refusal(model, data):
        raise InputError(f"Model '{model.name}' {reason}. Choose another: `shortlist models` lists them.")


def items_to_train_on(model: Model[Any], data: Dataset) -> int:
    """How many of the first items the model is given. Many without pairs, at the end of the codes, are cut to one."""
    users = data.popularity + data.interest if model.reads_signals else data.popularity
    needed = data.n_items if model.scores_cold_items else int(np.flatnonzero(users)[-1]) + 2
    return needed if worth_leaving_out(needed, data.n_items) else data.n_items


def _only_refunds(events: Events) -> bool:
    return 0 < len(events) == events.buckets.map(_count_refunds).sum()


def _count_refunds(events: Events) -> int:
    return 0 if events.amount is None else int(np.count_nonzero(events.amount < 0))
