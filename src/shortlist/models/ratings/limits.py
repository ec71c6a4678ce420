"""How much memory and work a rating model may ask for, checked before it starts."""

import numpy as np

MOST_BYTES = 2 * 2**30
MOST_STEPS = 2 * 10**11
"""Steps of an inner loop, at about a nanosecond each."""


def too_large(size: float, what: str) -> str | None:
    """Why a model needs too much memory, or None."""
    if size <= MOST_BYTES:
        return None
    return f"would need {size / 2**30:,.1f} GiB for {what}, and its limit is {MOST_BYTES // 2**30} GiB"


def too_slow(steps: float, what: str) -> str | None:
    """Why a model needs too much work, or None."""
    if steps <= MOST_STEPS:
        return None
    return f"would take {steps / 1e9:,.0f} billion steps to {what}, and its limit is {MOST_STEPS // 10**9} billion"


def meetings(counts: np.ndarray) -> float:
    """How many ordered pairs there are within groups of these sizes."""
    return float(np.square(counts, dtype=np.float64).sum())
