"""What must be true of tonight's lists, and of their model, before they replace yesterday's."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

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

_COLLAPSED, _COLLAPSE_RISE = 0.7, 0.3
_USERS_TO_JUDGE_BY, _LISTS_OF_ITEMS_TO_JUDGE_BY = 50, 3
_SHRUNK = 0.5
_CLEAR_DROP, _CLEAR_ERRORS = 0.1, 2.0


@dataclass(frozen=True)
class Finding:
    check: str
    fault: str = ""
    """Empty if it passed."""
    waived: bool = False

    @property
    def holds_back(self) -> bool:
        return bool(self.fault) and not self.waived


def check_rows(lists: pa.Table, customers: pa.Array, recommender: Recommender, n: int) -> list[Finding]:
    """Recounted from the rows themselves, and not by the code that chose them."""
    data, rules, eligible = recommender.data, recommender.rules, recommender.eligible_items
    who, item = encode(lists["user_id"], customers), encode(lists["item_id"], data.item_ids)
    shape = (len(customers), data.n_items)
    listed = csr_array((np.ones(len(who), np.int32), (who, item)), shape)
    codes = encode(customers, data.user_ids)
    picks = csr_array(
        (np.ones((codes >= 0).sum(), bool), (np.flatnonzero(codes >= 0), codes[codes >= 0])), (shape[0], data.n_users)
    )
    barred = picks @ csr_array((np.ones(data.seen.nnz, bool), data.seen.indices, data.seen.indptr), data.seen.shape)
    if rules is not None:
        pairs = np.array(
            [encode(rules.exclusions["user_id"], customers), encode(rules.exclusions["item_id"], data.item_ids)]
        )
        pairs = pairs[:, (pairs >= 0).all(axis=0)]
        barred = barred + csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape)
    due = np.minimum(n, eligible.sum() - barred @ eligible.astype(np.int32))
    if rules is not None and (rules.settings.max_per_category or rules.settings.family):
        due = np.minimum(due, 0 if lists.num_rows else 1)  # how long a list can be then depends on what is on it
    counts = {
        "complete": ((np.diff(listed.indptr) < due).sum(), "lists are too short"),
        "unique": (len(who) - listed.nnz, "rows repeat an item of their list"),
        "eligible": (listed.multiply(barred).count_nonzero() + (~eligible[item]).sum(), "rows have a barred item"),
        "finite": ((~np.isfinite(lists["score"].to_numpy())).sum(), "scores are not numbers"),
    }
    return [Finding(check, f"{count:,} {fault}" if count else "") for check, (count, fault) in counts.items()]


def check_variety(lists: pa.Table, before: pa.Table, recommender: Recommender, n: int, waived: bool) -> Finding:
    """Compare the customers who have a history and had a list `before`, so that a flood of new ones hides nothing."""
    known = recommender.data.user_ids
    judged = known.filter(pc.is_in(known, pc.unique(before["user_id"])))
    if len(judged) < _USERS_TO_JUDGE_BY or recommender.eligible_items.sum() < _LISTS_OF_ITEMS_TO_JUDGE_BY * n:
        return Finding("varied")

    def share_of_commonest(rows: pa.Table) -> float:
        items = rows["item_id"].filter(pc.is_in(rows["user_id"], judged))
        counts = np.sort(pc.value_counts(items).field("counts").to_numpy())
        return float(counts[-round(len(items) / len(judged)) :].sum() / max(len(items), 1))

    now, then = share_of_commonest(lists), share_of_commonest(before)
    if now < _COLLAPSED or now - then < _COLLAPSE_RISE:
        return Finding("varied")
    return Finding("varied", f"{n} items take {now:.0%} of all places, up from {then:.0%}", waived)


def check_length(lists: pa.Table, before: pa.Table, n: int, waived: bool) -> Finding:
    now, then = (len(rows) / max(pc.count_distinct(rows["user_id"]).as_py(), 1) for rows in (lists, before))
    if now >= _SHRUNK * min(then, n):
        return Finding("as_long")
    return Finding("as_long", f"a list has {now:.1f} items on average, down from {then:.1f}", waived)


def check_against(
    check: str, rival: Model[Any], called: str, best: Mapping[str, Any], bench: Bench, objective: str, waived: bool
) -> Finding:
    """Compare the leaderboard's `best` row with a rival that is fitted on the same training parts."""
    metric, ours = Metric.parse(objective), best.get(f"validation_{objective}")
    scores = []
    for fold in range(len(bench.folds)):
        if ours is not None and can_score(rival, holdout := bench.validation(fold), metric):
            fitted = bench.fit(type(rival)(rival.config), holdout.data)
            scores.append(score_all(fitted, holdout, [metric.cutoff or bench.top])[0][objective])
    by_user = [score for score in scores if isinstance(score, PerUser)]
    if ours is None or not by_user or len(values := np.concatenate([score.values for score in by_user])) < 2:
        return Finding(check)
    theirs = fmean(score.overall for score in by_user)
    drop, error = metric.sign * (theirs - ours), np.nanstd(values) * np.sqrt(2 / len(values))
    if drop <= _CLEAR_DROP * abs(theirs) or drop <= _CLEAR_ERRORS * error:
        return Finding(check)
    return Finding(check, f"{best['model']} has {objective} {ours:.4f}, and {called} has {theirs:.4f}", waived)
