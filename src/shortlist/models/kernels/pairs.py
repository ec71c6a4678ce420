"""Kernels that resolve events into pairs of a user and an item."""

import numpy as np

from shortlist.models.kernels.compiled import kernel


@kernel
def not_disliked(indptr: np.ndarray, rating: np.ndarray) -> np.ndarray:
    """A mask of the pairs that are not rated over a standard deviation below their user's mean."""
    kept = np.empty(len(rating), np.bool_)
    for row in range(len(indptr) - 1):
        own, count, total, squares = rating[indptr[row] : indptr[row + 1]], 0, 0.0, 0.0
        for value in own:
            if not np.isnan(value):
                count, total, squares = count + 1, total + value, squares + np.float64(value) ** 2
        mean = total / count
        floor = mean - np.sqrt(max(squares / count - mean**2, 0)) - 1e-6 * abs(mean)  # the margin absorbs rounding
        for at, value in enumerate(own):
            kept[indptr[row] + at] = not value < floor
    return kept


@kernel
def resolve_pairs(
    n_users: int, user: np.ndarray, item: np.ndarray, rating: np.ndarray, amount: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One entry per run of events with the same user and item. An absent column is an empty array."""
    indptr = np.zeros(n_users + 1, np.int64)
    for at in range(len(user)):
        if at == 0 or user[at] != user[at - 1] or item[at] != item[at - 1]:
            indptr[user[at] + 1] += 1
    for row in range(n_users):
        indptr[row + 1] += indptr[row]
    pairs = indptr[-1]
    items, counts = np.empty(pairs, np.int32), np.empty(pairs, np.float32)
    ratings = np.full(pairs if len(rating) else 0, np.nan, np.float32)
    amounts = np.zeros(pairs if len(amount) else 0, np.float32)
    times = np.zeros(pairs if len(time) else 0, np.int64)
    at = 0
    for pair in range(pairs):
        first, bought, refunds, spent, refunded = at, 0, 0, 0.0, 0.0
        while at < len(user) and user[at] == user[first] and item[at] == item[first]:
            paid = amount[at] if len(amount) else np.nan
            rated = len(rating) > 0 and not np.isnan(rating[at])
            if rated:
                ratings[pair] = rating[at]
            if paid < 0:
                refunds, refunded = refunds + 1, refunded - paid
            else:
                bought += not (rated and np.isnan(paid))
                spent += paid if paid > 0 else 0.0
                if len(time):
                    times[pair] = time[at]
            at += 1
        # The margin absorbs rounding, so that 0.1 + 0.2 is fully refunded by 0.3.
        returned = refunds > 0 and spent - refunded <= 1e-9 * spent
        items[pair], counts[pair] = item[first], 0 if returned else max(1, bought - refunds)
        if len(amount):
            amounts[pair] = spent - refunded
    return indptr, items, counts, ratings, amounts, times


@kernel
def sort_pairs_by_time(order: np.ndarray, user: np.ndarray, item: np.ndarray, time: np.ndarray) -> None:
    """Sort, in place, each run of `order` with one user and item. `user` and `item` are in that order already."""
    start, rising = 0, True
    for at in range(1, len(order) + 1):
        if at < len(order) and user[at] == user[start] and item[at] == item[start]:
            rising = rising and time[order[at - 1]] <= time[order[at]]
            continue
        if not rising:
            # Loops, because indexing by an array takes Numba seconds to compile.
            run, moments = order[start:at].copy(), np.empty(at - start, np.int64)
            for place, position in enumerate(run):
                moments[place] = time[position]
            for place, source in enumerate(np.argsort(moments, kind="mergesort")):
                order[start + place] = run[source]
        start, rising = at, True
