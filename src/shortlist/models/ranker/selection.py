"""Feature selection: finds the costly parts of the first stage that add next to nothing, and signals that are noise."""

from collections.abc import Collection

import numpy as np

from shortlist.models.ranker.blend import Blend
from shortlist.models.ranker.candidates import NEGLIGIBLE
from shortlist.models.ranker.examples import Examples
from shortlist.models.ranker.signals import is_of_type

OPTIONAL = ("next", "around", "walk", "id", "own", "content", "episodes", "peers", "audience")
"""The parts that can be left out. The names of a part's features and sources begin with its own."""
_COSTLY = ("next", "around", "walk", "episodes", "peers")
_WORTH_LITTLE_TIME, _WORTH_MUCH_TIME = 0.002, 0.01  # of what the blend explains


def needless_parts(examples: Examples, features: list[str], sources: Collection[str]) -> tuple[str, ...]:
    """Backward elimination, by how much likelihood the blend would lose if it were refitted without each part.

    The loss is taken as quadratic in the weights, so each step costs one small inversion (Hassibi and Stork 1993).
    A cheap part that is one of the `sources` of candidates is kept.
    """
    weights, hessian, explained = Blend.fit(examples).newton_step(examples)
    covariance, needed = np.linalg.inv(hessian), {part_of(name) for name in sources} - {*_COSTLY}
    parts = np.tile([part_of(name) for name in features], 2)  # each feature has a slope and a bend
    left = {part: np.flatnonzero(parts == part) for part in OPTIONAL if part in parts and part not in needed}
    dropped: list[str] = []
    while left:
        steps = {part: np.linalg.solve(covariance[np.ix_(own, own)], weights[own]) for part, own in left.items()}
        # Noise alone would gain half a unit for each weight.
        losses = {part: (weights[own] @ steps[part] - len(own)) / 2 for part, own in left.items()}
        losses = {
            part: loss / (_WORTH_MUCH_TIME if part in _COSTLY else _WORTH_LITTLE_TIME) for part, loss in losses.items()
        }
        if losses[part := min(losses, key=losses.__getitem__)] > explained:
            break
        own = left.pop(part)
        weights = weights - covariance[:, own] @ steps[part]
        covariance = covariance - covariance[:, own] @ np.linalg.solve(covariance[np.ix_(own, own)], covariance[own])
        dropped.append(part)
    return tuple(dropped)


def noisy_types(
    examples: Examples, features: list[str], sources: dict[str, float], types: Collection[str]
) -> tuple[str, ...]:
    """The types of signal that propose no good candidates, and whose features gain no more than noise would."""
    useful = [name for name, weight in sources.items() if weight > NEGLIGIBLE]
    if not (doubtful := [one for one in types if not any(is_of_type(name, one) for name in useful)]):
        return ()
    weights, hessian, _ = Blend.fit(examples).newton_step(examples)
    covariance = np.linalg.inv(hessian)

    def is_noise(event_type: str) -> bool:
        own = np.flatnonzero(np.tile([is_of_type(name, event_type) for name in features], 2))
        return bool(weights[own] @ np.linalg.solve(covariance[np.ix_(own, own)], weights[own]) <= len(own))

    return tuple(filter(is_noise, doubtful))


def part_of(name: str) -> str:
    """The optional part behind a feature or a source, or "" if there is none."""
    return next((part for part in OPTIONAL if name == part or name.startswith((f"{part}:", f"item: {part} "))), "")
