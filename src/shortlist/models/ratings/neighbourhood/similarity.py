"""How alike the sparse rows of ratings are. It is worked out a row at a time, so no table of all pairs is held."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.selection import select
from shortlist.models.kernels.sparse.entries import per_entry, row_means, row_sums, with_values

Measure = Literal["pearson", "cosine", "msd", "mad"]

_ANGLE, _SQUARED, _ABSOLUTE = range(3)
_WEIGHT, _SUM, _SIZE, _CENTRE = range(4)
_NOTHING = 1e-12


class Vectors(NamedTuple):
    """Rows as the kernels take them. With default voting, the values are counted from the default vote."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    totals: np.ndarray
    """For each row: its weight, its weighted sum, the weighted sum of its squares or sizes, and its centre."""


class Rule(NamedTuple):
    weights: np.ndarray
    """How much each column counts."""
    kind: int
    filled: bool
    shrinkage: float


@dataclass(frozen=True)
class Similarity:
    """Compares any rows with a fixed set of candidates."""

    measure: Measure
    default_vote: float | None
    rule: Rule
    candidates: Vectors
    """Their entries by column, and their totals by row."""

    @classmethod
    def among(
        cls,
        rows: csr_array,
        measure: Measure,
        *,
        default_vote: float | None = None,
        inverse_frequency: bool = False,
        shrinkage: float = 0,
    ) -> Self:
        weights = np.ones(rows.shape[1], np.float32)
        if inverse_frequency:
            raters = np.bincount(rows.indices, minlength=rows.shape[1]).clip(min=1)
            weights = np.log(np.count_nonzero(np.diff(rows.indptr)) / raters).astype(np.float32)
        kind = {"msd": _SQUARED, "mad": _ABSOLUTE}.get(measure, _ANGLE)
        rule = Rule(weights, kind, default_vote is not None, float(shrinkage))
        own = _vectors(rows, measure, default_vote, rule)
        columns = with_values(rows, own.values).T.tocsr()
        return cls(measure, default_vote, rule, Vectors(columns.indptr, columns.indices, columns.data, own.totals))

    def vectors(self, rows: csr_array) -> Vectors:
        return _vectors(rows, self.measure, self.default_vote, self.rule)

    def nearest(self, rows: csr_array, count: int, itself: np.ndarray | None = None) -> csr_array:
        """Each row's similarity to its `count` most similar candidates, leaving out the one that is `itself`."""
        candidates = len(self.candidates.totals)
        itself = np.full(rows.shape[0], -1) if itself is None else itself.astype(np.int64)
        parts = _nearest(self.vectors(rows), self.candidates, self.rule, min(count, candidates), itself)
        return csr_array(parts, shape=(rows.shape[0], candidates))

    def vote(self, vectors: Vectors, rows: np.ndarray, columns: np.ndarray, votes: csr_array, count: int) -> np.ndarray:
        """For each pair, the weighted sum of the votes of the row's most similar voters, and their total weight.

        `votes` has a line for each column, over the candidates. Pairs with the same row should be together.
        """
        count, pairs = min(count, votes.shape[1]), (rows.astype(np.int64), columns.astype(np.int64))
        return _vote(vectors, self.candidates, self.rule, count, *pairs, votes.indptr, votes.indices, votes.data)


def _vectors(rows: csr_array, measure: Measure, default_vote: float | None, rule: Rule) -> Vectors:
    centres = row_means(rows, 0) if measure == "pearson" else np.zeros(rows.shape[0])
    origins = centres if default_vote is None else np.full(len(centres), default_vote)
    values, weights = rows.data - per_entry(rows, origins.astype(np.float32)), rule.weights[rows.indices]
    sizes = np.abs(values) if measure == "mad" else values * values
    sums = [row_sums(rows, terms) for terms in (weights, weights * values, weights * sizes)]
    return Vectors(rows.indptr, rows.indices, values, np.column_stack([*sums, centres - origins]))


@kernel
def _compare(
    vectors: Vectors, row: int, candidates: Vectors, rule: Rule, shared: np.ndarray, met: np.ndarray, alike: np.ndarray
) -> int:
    """List in `met` the candidates with a similarity above zero, write it into `alike`, and return how many.

    `shared` is zeros, and is left so. It collects a sum, a weight and a count over the columns in common.
    """
    weights, kind, filled, shrinkage = rule
    indptr, indices, values, totals = candidates
    count = 0
    for entry in range(vectors.indptr[row], vectors.indptr[row + 1]):
        column, x = vectors.indices[entry], vectors.values[entry]
        weight = weights[column]
        for at in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
            other, y = np.uint32(indices[at]), values[at]
            if kind == _ANGLE:
                term = x * y
            elif kind == _SQUARED:
                term = -(x + x) * y if filled else (x - y) * (x - y)
            else:
                term = abs(x - y) - abs(x) - abs(y) if filled else abs(x - y)
            met[np.uint64(count)] = other
            count += shared[other, 2] == 0
            shared[other, 0] += weight * term
            shared[other, 1] += weight
            shared[other, 2] += np.float32(1)
    own_weight, own_sum = vectors.totals[row, _WEIGHT], vectors.totals[row, _SUM]
    own_size, a, kept = vectors.totals[row, _SIZE], vectors.totals[row, _CENTRE], 0
    for place in range(count):
        other = np.uint32(met[place])
        total, span, common = np.float64(shared[other, 0]), np.float64(shared[other, 1]), shared[other, 2]
        shared[other, 0] = shared[other, 1] = shared[other, 2] = 0
        mine, theirs = own_size, totals[other, _SIZE]
        if filled:  # the sums over the columns of either row follow from those in common and each row's totals
            span = own_weight + totals[other, _WEIGHT] - span
            b, their_sum = totals[other, _CENTRE], totals[other, _SUM]
            total += span * a * b - b * own_sum - a * their_sum if kind == _ANGLE else mine + theirs
            mine, theirs = mine + a * (span * a - 2 * own_sum), theirs + b * (span * b - 2 * their_sum)
        if kind == _ANGLE:
            similarity = total / np.sqrt(mine * theirs) if min(mine, theirs) > _NOTHING else 0.0
        else:
            similarity = span / (span + total) if span > 0 else 0.0
        positive = similarity > 1e-6  # anything less may be a zero, rounded
        alike[other], met[kept] = positive * similarity * common / (common + shrinkage), other
        kept += positive
    return kept


@kernel
def _most_alike(codes: np.ndarray, alike: np.ndarray, count: int, keys: np.ndarray) -> int:
    """Put at the head of `keys` up to `count` places in `codes`, those most alike, and return how many.

    A key has the similarity's bits above the place's. So keys differ, and of equals the later place wins.
    """
    bits, size = alike.view(np.int32), 0
    for place in range(len(codes)):
        similarity = np.int64(bits[np.uint32(codes[place])])
        keys[np.uint64(size)] = -(similarity << 32 | place)
        size += int(similarity > 0)
    if size > count:
        select(keys, size, count - 1)
    for at in range(min(size, count)):
        keys[at] = -keys[at] & 2**32 - 1
    return min(size, count)


@kernel
def _scratch(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    shared, alike = np.zeros((size, 4), np.float32), np.zeros(size, np.float32)
    return shared, np.zeros(size + 1, np.int32), alike, np.zeros(size + 1, np.int64)


@kernel
def _nearest(
    vectors: Vectors, candidates: Vectors, rule: Rule, count: int, itself: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shared, met, alike, keys = _scratch(len(candidates.totals))
    indptr, end = np.zeros(len(itself) + 1, np.int64), 0
    indices, values = np.zeros(len(itself) * count, np.int32), np.zeros(len(itself) * count, np.float32)
    for row in range(len(itself)):
        found = _compare(vectors, row, candidates, rule, shared, met, alike)
        if itself[row] >= 0:
            alike[itself[row]] = 0
        for at in range(_most_alike(met[:found], alike, count, keys)):
            indices[end], values[end] = met[keys[at]], alike[met[keys[at]]]
            end += 1
        indptr[row + 1] = end
    return values[:end], indices[:end], indptr


@kernel
def _vote(
    vectors: Vectors,
    candidates: Vectors,
    rule: Rule,
    count: int,
    rows: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    voters: np.ndarray,
    votes: np.ndarray,
) -> np.ndarray:
    shared, met, alike, keys = _scratch(len(candidates.totals))
    sums, found = np.zeros((len(rows), 2), np.float32), np.int64(0)
    for pair in range(len(rows)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            for at in range(found):
                alike[met[at]] = 0
            found = _compare(vectors, rows[pair], candidates, rule, shared, met, alike)
        start, stop = indptr[columns[pair]], indptr[columns[pair] + 1]
        for at in range(_most_alike(voters[start:stop], alike, count, keys)):
            weight = alike[voters[start + keys[at]]]
            sums[pair, 0] += weight * votes[start + keys[at]]
            sums[pair, 1] += weight
    return sums
