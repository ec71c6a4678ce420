"""Finds the items that have many customers only because many rated them badly."""

from functools import partial

import numpy as np

from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.ratings import RatingFacts
from shortlist.models.dataset import Dataset
from shortlist.models.events import count_codes

_HIGHEST_STARS = 10


def net_dislikes(data: DataBlocks) -> np.ndarray:
    """For each disliked item, by how many its dislikes outnumber its other customers. For any other, 0.

    A dislike is a rating under the middle of the scale. An item is disliked if they are most of its pairs, and a
    larger share than in the data as a whole, where they can be the rule, as with 0 for "shown and not clicked".
    """
    ratings = data.ratings
    if ratings.lowest >= ratings.highest or _are_counts(ratings):
        return np.zeros(data.n_items, np.int64)
    middle = (min(ratings.lowest, 1) + ratings.highest) / 2  # stars start at 1 even if nobody gave fewer than 4
    dislikes = data.blocks.total(partial(_ratings_under, middle))
    worse_than_usual = dislikes > data.popularity * (dislikes.sum() / data.n_pairs)
    return np.where(worse_than_usual, 2 * dislikes - data.popularity, 0).clip(min=0)


def _are_counts(ratings: RatingFacts) -> bool:
    """Whether the ratings are really plays or minutes: nearly all far under the highest, and none a dislike."""
    return ratings.lowest >= 0 and ratings.highest > _HIGHEST_STARS and ratings.mean < ratings.highest / 4


def _ratings_under(limit: float, data: Dataset) -> np.ndarray:
    return count_codes(data.ratings.indices[data.ratings.data < limit], data.n_items)
