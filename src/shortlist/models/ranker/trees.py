"""Trees that LightGBM grew, as arrays. They are scored for many rows at once, several times faster than it would."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from shortlist.models.kernels.compiled import kernel

_NODE = np.dtype([("input", np.int32), ("value", np.float32), ("above", np.int32), ("missing_is_above", np.int32)])
"""A leaf has an input of -1. Otherwise an input up to the value leads to the next node, and a higher one so many nodes
on as `above` says."""
_ROWS_PER_TILE = 512


class Forests(NamedTuple):
    """The nodes of some tree ensembles, in flat arrays."""

    nodes: np.ndarray
    first_nodes: np.ndarray
    """Of each tree, and then the end."""
    first_trees: np.ndarray
    """Of each forest, and then the end."""

    @classmethod
    def of(cls, forests: Sequence[Sequence[np.ndarray]]) -> Self:
        trees = [tree for forest in forests for tree in forest]
        return cls(np.concatenate(trees), np.cumsum([0, *map(len, trees)]), np.cumsum([0, *map(len, forests)]))

    def sums(self, by_input: np.ndarray) -> np.ndarray:
        """From inputs by rows to forests by rows: the sum of the leaves that each row reaches."""
        return _sums(*self, np.ascontiguousarray(by_input, np.float32))


def trees_of(booster: Any) -> list[np.ndarray]:
    return [np.array(_flatten(tree["tree_structure"]), _NODE) for tree in booster.dump_model()["tree_info"]]


def lone_leaf(value: float) -> np.ndarray:
    return np.array(_flatten({"leaf_value": value}), _NODE)


def _flatten(node: dict[str, Any]) -> list[tuple[int, float, int, bool]]:
    if "leaf_value" in node:
        return [(-1, node["leaf_value"], 0, False)]
    below, above, threshold = _flatten(node["left_child"]), _flatten(node["right_child"]), node["threshold"]
    missing_is_above = not node["default_left"] if node["missing_type"] == "NaN" else threshold < 0  # else it is 0
    return [(node["split_feature"], _rounded_down(threshold), 1 + len(below), missing_is_above), *below, *above]


def _rounded_down(threshold: float) -> float:
    """A threshold as the next float32 at or below it, so that every input stays on its side."""
    nearest = np.float32(min(threshold, float(np.finfo(np.float32).max)))
    return float(nearest if float(nearest) <= threshold else np.nextafter(nearest, np.float32(-np.inf)))


@kernel
def _sums(nodes: np.ndarray, first_nodes: np.ndarray, first_trees: np.ndarray, by_input: np.ndarray) -> np.ndarray:
    """Evaluate every split for every row, which vectorises, where following each row's own path would branch."""
    count = by_input.shape[1]
    sums, places = np.zeros((len(first_trees) - 1, count), np.float32), np.empty(_ROWS_PER_TILE, np.int32)
    for first in range(0, count, _ROWS_PER_TILE):
        start, size = np.uint64(first), np.uint64(min(_ROWS_PER_TILE, count - first))
        for forest in range(len(sums)):
            for tree in range(first_trees[forest], first_trees[forest + 1]):
                places[:] = first_nodes[tree]
                for at in range(first_nodes[tree], first_nodes[tree + 1]):
                    node = nodes[at]
                    if node["input"] < 0:
                        continue
                    column, value, missing_is_above = np.uint64(node["input"]), node["value"], node["missing_is_above"]
                    here, further = np.int32(at), np.int32(node["above"] - 1)
                    for row in range(size):
                        given = by_input[column, start + row]
                        is_above = (given > value) | (np.isnan(given) & (missing_is_above > 0))
                        step = np.int32(1) + (further & -np.int32(is_above))
                        places[row] += step & -np.int32(places[row] == here)
                for row in range(size):
                    sums[forest, start + row] += nodes[np.uint32(places[row])]["value"]
    return sums
