"""Features of each item's users: its recent users' factors, their traits, and a user's nearest neighbours."""

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.entries import per_entry, row_sums, with_values
from shortlist.models.kernels.sparse.padded import kept_entries
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.history_weights import halved
from shortlist.models.rules.exclusions import as_bits

_BIAS = 0.5
_RIDGE = 2.0  # times the mean eigenvalue
_MOST_CUSTOMERS = 2000  # an item that more have says little about who is alike, and costs the most to follow
_MOST_TRAITS = 64
_TRAIT_PRIOR = 20


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def tastes(user_factors: np.ndarray) -> np.ndarray:
    """The direction of each user's factors, and a constant."""
    return np.column_stack([unit_rows(user_factors), np.full(len(user_factors), _BIAS, np.float32)])


def recent_audience(data: Dataset, user_tastes: np.ndarray, ages: np.ndarray, half_life: float) -> np.ndarray:
    """A vector for each item, whose product with a user's tastes is its share of what such users chose of late.

    It is a ridge regression in which the users who were busy of late count the most.
    """
    recent = with_values(data.counts, halved(ages / half_life))
    activity = row_sums(recent, recent.data)
    weight = np.sqrt(activity).astype(np.float32)
    gramian = ((user_tastes.T * weight) @ user_tastes).astype(np.float64)
    gramian += np.eye(len(gramian)) * _RIDGE * gramian.diagonal().mean()
    shares = user_tastes * (weight / (activity + 0.5)).astype(np.float32)[:, None]
    return recent.T @ (shares @ np.linalg.inv(gramian).astype(np.float32))


def common_traits(traits: csr_array) -> np.ndarray:
    """The columns that are worth a place in a dense matrix."""
    return np.sort(np.argsort(-traits.sum(axis=0), kind="stable")[:_MOST_TRAITS])


def trait_leanings(data: Dataset, traits: csr_array) -> np.ndarray:
    """Items by traits: how much commoner each is among the item's users than among all, as a share of its spread."""
    sums = (data.binary.T @ traits).toarray()
    described = data.binary.T @ (np.diff(traits.indptr) > 0).astype(np.float32)
    usual = sums.sum(axis=0) / max(1, described.sum())
    leanings = (sums - described[:, None] * usual) / (described[:, None] + _TRAIT_PRIOR) / np.sqrt(usual + 0.01)
    return leanings.astype(np.float32)


def rarity(data: Dataset) -> np.ndarray:
    """Each item's inverse user frequency, or 0 for the most popular."""
    telling = np.log1p(np.count_nonzero(np.diff(data.counts.indptr)) / data.popularity.clip(min=1))
    return np.where(data.popularity <= _MOST_CUSTOMERS, telling, 0).astype(np.float32)


def profiles(histories: csr_array, rarities: np.ndarray) -> csr_array:
    """Rows of items weighted by their rarity, at length 1 or empty."""
    weights = rarities[histories.indices] * histories.data
    lengths = np.sqrt(row_sums(histories, weights**2)).clip(min=1e-12)
    matrix = with_values(histories, weights / per_entry(histories, lengths)).copy()
    matrix.eliminate_zeros()
    return matrix


def user_profiles(counts: csr_array, rarities: np.ndarray) -> csr_array:
    return profiles(with_values(counts, 1 + np.log(counts.data)), rarities)


def nearest(own: csr_array, by_item: Rows, n_peers: int, count: int) -> csr_array:
    """The `count` highest cosines between some `profiles` and the columns of others."""
    nobody = np.full(own.shape[0], -1)
    best = Best(own, nobody, as_bits(np.zeros(n_peers, bool)), min(count, n_peers))
    best.offer_product(own, by_item, n_peers)
    peers, cosines = best.lists()
    return kept_entries(cosines, peers, peers >= 0, n_peers)
