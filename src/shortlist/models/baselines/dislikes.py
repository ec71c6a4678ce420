"""Finds the items that have many customers only because many rated them badly."""

import numpy as np

from shortlist.models.dataset import Dataset
from shortlist.models.events import count_codes
from shortlist.models.kernels.rating_stats import RatingStats

_HIGHEST_STARS = 10


def dislike_threshold(ratings: RatingStats) -> float | None:
    """The middle of the scale, under which a rating is a dislike. None if the ratings are on no such scale."""
    if ratings.lowest >= ratings.highest or _are_counts(ratings):
        return None
    return (min(ratings.lowest, 1) + ratings.highest) / 2  # stars start at 1 even if nobody gave fewer than 4


def count_dislikes(threshold: float | None, data: Dataset) -> np.ndarray:
    """How many of each item's ratings in one bucket are under the threshold."""
    if threshold is None:
        return np.zeros(data.n_items, np.int64)
    return count_codes(data.ratings.indices[data.ratings.data < threshold], data.n_items)


def net_dislikes(customers: np.ndarray, dislikes: np.ndarray) -> np.ndarray:
    """For each disliked item, by how many its dislikes outnumber its other customers. For any other, 0.

    An item is disliked if dislikes are most of its pairs, and a larger share than in the data as a whole, where they
    can be the rule, as with 0 for "shown and not clicked".
    """
    worse_than_usual = dislikes > customers * (dislikes.sum() / max(1, customers.sum()))
    return np.where(worse_than_usual, 2 * dislikes - customers, 0).clip(min=0)


def _are_counts(ratings: RatingStats) -> bool:
    """Whether the ratings are really plays or minutes: nearly all far under the highest, and none a dislike."""
    return ratings.lowest >= 0 and ratings.highest > _HIGHEST_STARS and ratings.mean < ratings.highest / 4
