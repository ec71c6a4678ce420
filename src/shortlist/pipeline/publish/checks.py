"""What must be true of tonight's lists, and of their model, before they replace yesterday's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from shortlist.evaluation import Bench, Metric, PerUser
from shortlist.evaluation.scoring import can_score, score_all
from shortlist.models.base import Model
from shortlist.models.events import encode
from shortlist.models.recommender import Recommender

CHECKS = {
    "complete": "Every customer has a full list, as far as the catalogue and the rules allow.",
    "unique": "No item is twice on one list.",
    "eligible": "No list has an item that its customer has had, or that a rule bars.",
    "finite": "Every score is a number.",
    "varied": "The lists have not collapsed onto a few items since the last were published.",
    "as_long": "The lists are not far shorter than the last, as a bad feed of stock levels would make them.",
    "beats_popularity": "On validation data, the model is not clearly worse than popularity.",
    "holds_up": "On validation data, it is not clearly worse than the published model's settings, refitted tonight.",
}

_ROW_FAULTS = {
    "complete": "lists are too short",
    "unique": "rows repeat an item of their list",
    "eligible": "rows have a barred item",
    "finite": "scores are not numbers",
}
_COLLAPSED, _COLLAPSE_RISE = 0.7, 0.3
_USERS_TO_JUDGE_BY, _LISTS_OF_ITEMS_TO_JUDGE_BY = 50, 3
_SHRUNK = 0.5
_CLEAR_DROP, _CLEAR_ERRORS = 0.1, 2.0


@dataclass(frozen=True)
class ListCheck:
    check: str
    fault: str = ""
    """Empty if it passed."""
    waived: bool = False
    skipped: str = ""
    """Why it could not be checked, if it could not."""

    @property
    def holds_back(self) -> bool:
        return bool(self.fault) and not self.waived


@dataclass(frozen=True)
class ListCounts:
    """The sizes by which two nights' lists are compared."""

    rows: int
    lists: int
    regulars: int
    """How many customers have both a history and a list among those published."""
    regulars_items: np.ndarray
    """How often each item is on their lists."""

    @classmethod
    def of(cls, comparison: pa.Table, *, new: bool) -> Self:
        """One side of what `compare_lists` found."""
        is_regular, side = pc.field("is_regular"), comparison.filter(pc.field("is_new") == new)
        had_lists = comparison.filter(is_regular & ~pc.field("is_new"))["lists"]
        rows, lists, regulars = (int(counts.to_numpy().sum()) for counts in (side["rows"], side["lists"], had_lists))
        return cls(rows, lists, regulars, side.filter(is_regular)["rows"].to_numpy())


def count_faults(lists: pa.Table, customers: pa.Array, recommender: Recommender, n: int) -> Counter[str]:
    """The number of `rows`, and of the faults of each check, counted apart from the code that chose the rows."""
    data, rules, eligible = recommender.data, recommender.rules, recommender.eligible_items
    who, item = encode(lists["user_id"], customers), encode(lists["item_id"], data.item_ids)
    shape = (len(customers), data.n_items)
    listed = csr_array((np.ones(len(who), np.int32), (who, item)), shape)
    codes = encode(customers, data.user_ids)
    seen = data.seen[codes[codes >= 0]]
    barred = csr_array((np.ones(seen.nnz, bool), seen.indices, seen.indptr[np.append(0, np.cumsum(codes >= 0))]), shape)
    if rules is not None:
        pairs = np.array(
            [encode(rules.exclusions["user_id"], customers), encode(rules.exclusions["item_id"], data.item_ids)]
        )
        pairs = pairs[:, (pairs >= 0).all(axis=0)]
        barred = barred + csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape)
    due, strays = eligible.sum() - barred @ eligible.astype(np.int32), 0
    if recommender.only_own_items:
        own = data.own_items(codes)
        due, strays = (own > barred) @ eligible.astype(np.int32), (listed.astype(bool) > own).nnz
    # Under a limit on groups, how long a list can be depends on what is on it.
    is_limited = rules is not None and (rules.settings.max_per_category or rules.settings.family)
    faults = {
        "perhaps short" if is_limited else "complete": (np.diff(listed.indptr) < np.minimum(n, due)).sum(),
        "unique": len(who) - listed.nnz,
        "eligible": listed.multiply(barred).count_nonzero() + (~eligible[item]).sum() + strays,
        "finite": (~np.isfinite(lists["score"].to_numpy())).sum(),
    }
    return Counter({name: int(count) for name, count in faults.items()} | {"rows": len(who)})


def check_rows(faults: Counter[str], *, has_other_lists: bool = False) -> list[ListCheck]:
    """The checks on single lists, from the sum of `count_faults`. Under a limit on groups, only no row at all fails."""
    faults = faults + Counter(complete=0 if faults["rows"] or has_other_lists else faults["perhaps short"])
    counts = ((check, faults[check], fault) for check, fault in _ROW_FAULTS.items())
    return [ListCheck(check, f"{count:,} {fault}" if count else "") for check, count, fault in counts]


def check_variety(tonight: ListCounts, before: ListCounts, eligible_items: int, n: int, waived: bool) -> ListCheck:
    """Whether a few items have taken over. Only regulars count, so that a flood of newcomers hides nothing."""
    if before.regulars < _USERS_TO_JUDGE_BY or eligible_items < _LISTS_OF_ITEMS_TO_JUDGE_BY * n:
        return ListCheck("varied", skipped="there are too few customers or items to judge by")

    def share_of_commonest(counts: ListCounts) -> float:
        places = int(counts.regulars_items.sum())
        return float(np.sort(counts.regulars_items)[-round(places / counts.regulars) :].sum() / max(places, 1))

    now, then = share_of_commonest(tonight), share_of_commonest(before)
    if now < _COLLAPSED or now - then < _COLLAPSE_RISE:
        return ListCheck("varied")
    return ListCheck("varied", f"{n} items take {now:.0%} of all places, up from {then:.0%}", waived)


def check_length(tonight: ListCounts, before: ListCounts, n: int, waived: bool) -> ListCheck:
    now, then = (counts.rows / max(counts.lists, 1) for counts in (tonight, before))
    if now >= _SHRUNK * min(then, n):
        return ListCheck("as_long")
    return ListCheck("as_long", f"a list has {now:.1f} items on average, down from {then:.1f}", waived)


def is_clear_drop(drop: float, base: float, error: float) -> bool:
    """Whether a metric has fallen by a good part of its base, and by more than its standard error explains."""
    return bool(drop > _CLEAR_DROP * abs(base) and drop > _CLEAR_ERRORS * error)


def check_against(
    check: str, rival: Model[Any], called: str, best: Mapping[str, Any], bench: Bench, objective: str, waived: bool
) -> ListCheck:
    """Compare the leaderboard's `best` row with a rival that is fitted on the same training parts."""
    metric, ours = Metric.parse(objective), best.get(f"validation_{objective}")
    scores = []
    for fold in range(len(bench.folds)):
        if ours is not None and can_score(rival, holdout := bench.validation(fold), metric):
            fitted = bench.fit(type(rival)(rival.config), holdout.data)
            scores.append(score_all(fitted, holdout, [metric.cutoff or bench.top], objective)[0][objective])
            fitted.drop()
    by_user = [score for score in scores if isinstance(score, PerUser)]
    if ours is None or not by_user or len(values := np.concatenate([score.values for score in by_user])) < 2:
        return ListCheck(check, skipped=f"{called} could not be scored on validation data")
    theirs = fmean(score.overall for score in by_user)
    if not is_clear_drop(metric.sign * (theirs - ours), theirs, np.nanstd(values) * np.sqrt(2 / len(values))):
        return ListCheck(check)
    return ListCheck(check, f"{best['model']} has {objective} {ours:.4f}, and {called} has {theirs:.4f}", waived)
