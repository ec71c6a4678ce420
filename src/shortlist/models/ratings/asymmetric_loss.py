"""PREA's asymmetric loss: praising a disliked item costs more than missing a liked one."""

import numpy as np

from shortlist.models.kernels.compiled import kernel


@kernel
def highest_dislike(high: float) -> float:
    return float(np.ceil(high / 2))


@kernel
def asymmetric_loss(rating: float, prediction: float, low: float, high: float) -> float:
    middle = highest_dislike(high)
    rated = min(max(np.floor(rating + 0.5), low), high)
    predicted = min(max(np.floor(prediction + 0.5), low), high)
    if rated > middle >= predicted:
        return float(rated - predicted)
    if predicted > middle >= rated:
        return float((predicted - rated) * (1 + (middle - rated + 1) / 2))
    return 0.0


@kernel
def asymmetric_losses(ratings: np.ndarray, prediction: float, low: float, high: float) -> np.ndarray:
    """The loss of one prediction against each of a block of ratings."""
    losses = np.empty(ratings.shape, np.float32)
    for at in np.ndindex(ratings.shape):
        losses[at] = asymmetric_loss(ratings[at], prediction, low, high)
    return losses
