"""Measures what `rules.max_alike` does to a sample of the lists."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shortlist.config.rules import VARIETY_PLACES
from shortlist.models.recommender import Recommender
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.models.rules.variety import crowded_lists

_SAMPLE = 200


@dataclass(frozen=True)
class VarietyEffect:
    """The first ten places of some customers' lists, without the limit on alike items and with it."""

    customers: int
    max_alike: int
    crowded_before: float
    """The share of the lists that have more alike items than that."""
    crowded_after: float
    replaced: float
    """The share of the items that have made way for others."""


def variety_effect(recommender: Recommender, top: int) -> VarietyEffect | None:
    """None if there is no such limit. Users are in the order of their pseudonyms, so the first are a fair sample."""
    if (rules := recommender.rules) is None or "terms" not in rules.details.column_names:
        return None
    served, span = recommender.buckets[0]
    users = np.arange(span.start, min(span.stop, span.start + _SAMPLE))
    unlimited = served.with_rules(replace(rules, details=rules.details.drop_columns(["terms", "weights"])))
    before, after = (one.top(users, min(top, VARIETY_PLACES)).items for one in (unlimited, served))
    crowded = partial(crowded_lists, CodedRules.of(rules, served.data.item_ids).variety)
    is_kept = (before[:, :, None] == after[:, None, :]).any(axis=2)[before >= 0]
    if not len(is_kept):
        return None
    shares = (float(mask.mean()) for mask in (crowded(before), crowded(after), ~is_kept))
    return VarietyEffect(len(users), rules.settings.max_alike, *shares)
