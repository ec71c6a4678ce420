"""Merges buckets, each a combination of attribute values, into groups of at least k customers."""

import numpy as np
from numba import njit

POOL = 2**16
"""Small buckets are merged this many at a time, in text order, so that time does not grow with their square."""


def merge_buckets(codes: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """The group of each bucket. `codes` is attributes by buckets, in text order; `sizes` sum to k or more.

    A bucket of k customers stands alone. The first free small bucket takes in others, by rising Hamming
    distance and then in order, until they have k. Those left at the end join the nearest group.
    """
    founder = np.where(sizes >= k, np.arange(len(sizes)), -1)
    small, left = np.flatnonzero(sizes < k), np.empty(0, np.int64)
    for start in range(0, len(small), POOL):
        pool = np.concatenate([left, small[start : start + POOL]])
        seeds = _gather(np.ascontiguousarray(codes[:, pool]), sizes[pool], k)
        founder[pool], left = np.where(seeds >= 0, pool[seeds], -1), pool[seeds < 0]
    if len(left):
        founder[left] = _nearest_group(codes, sizes, founder, left)
    return np.unique(founder, return_inverse=True)[1]


def _nearest_group(codes: np.ndarray, sizes: np.ndarray, founder: np.ndarray, left: np.ndarray) -> int:
    """The one whose buckets are on average nearest to those left, and then the one with the fewest customers."""
    placed = np.flatnonzero(founder >= 0)
    distances = np.zeros(len(placed), np.int64)
    for attribute in codes:
        distances += len(left) - np.bincount(attribute[left], minlength=256)[attribute[placed]]
    founders, group = np.unique(founder[placed], return_inverse=True)
    mean_distance = np.bincount(group, distances) / np.bincount(group)
    return founders[np.lexsort((np.bincount(group, sizes[placed]), mean_distance))[0]]


@njit(cache=True, nogil=True)
def _gather(codes: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """The bucket that began each bucket's group, or -1 for those too few to make one more."""
    attributes, buckets = codes.shape
    seeds, distances = np.full(buckets, -1, np.int32), np.empty(buckets, np.uint16)
    free = sizes.sum()
    for seed in range(buckets):
        if free < k:
            break
        if seeds[seed] >= 0:
            continue
        later = distances[seed:]  # every earlier bucket is taken
        later[:] = 0
        for attribute in range(attributes):
            values, own = codes[attribute, seed:], codes[attribute, seed]
            for at in range(len(later)):
                later[at] += values[at] != own
        customers = 0
        for distance in range(attributes + 1):
            for at in range(len(later) if distance else 1):
                if later[at] == distance and seeds[seed + at] < 0:
                    seeds[seed + at] = seed
                    customers += sizes[seed + at]
                    if customers >= k:
                        break
            if customers >= k:
                break
        free -= customers
    return seeds
