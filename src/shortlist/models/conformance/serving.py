"""Checks of what publishing asks of a model: reasons, similar items, rules, repeats and newer data."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from shortlist.config.rules import RulesSettings
from shortlist.models.conformance.checks import TOP, Subject, expect
from shortlist.models.conformance.planted import GROUPS, USERS
from shortlist.models.events import Events
from shortlist.models.kernels.top_k import Best
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.exclusions import as_bits


def explains_by_the_users_own_history(subject: Subject) -> None:
    model, data, users = subject.fitted.model, subject.fitted.data, np.array([9, 2, 30, 9])
    items = subject.fitted.top(users, TOP).items
    items[-1, -1] = -1
    causes = model.explain(data, users, items)
    expect(causes.shape == items.shape and causes.dtype == np.int32, "`explain` must return int32, shaped like `items`")
    rows, places = np.nonzero((causes != -1) & (items >= 0))
    had = data.binary[users].toarray() > 0
    expect(causes.min() >= -1 and had[rows, causes[rows, places]].all(), "it gives an item that the user never had")


def finds_similar_items(subject: Subject) -> None:
    model, data, items = subject.fitted.model, subject.fitted.data, np.arange(1, 41)
    scores = model.similar(data, items)
    if scores is None:
        return
    expect(scores.shape == (len(items), data.n_items), "`similar` must return a row for each item asked about")
    expect(scores.dtype == np.float32, "`similar` must return float32")
    expect(not np.shares_memory(scores, model.similar(data, items)), "`similar` must return a new array each time")
    best = Best(data.seen, np.full(len(items), -1), as_bits(np.zeros(data.n_items, bool)), TOP)
    model.offer_similar(data, items, best)
    highest = -np.sort(-np.nan_to_num(scores), axis=1)[:, :TOP]
    agree = np.allclose(best.lists()[1].clip(min=0), highest.clip(min=0), rtol=1e-3, atol=1e-6)
    expect(agree, "`offer_similar` must offer the scores of `similar`: write both, or neither")
    scores[np.arange(len(items)), items] = -np.inf
    share = np.mean(np.nan_to_num(scores, nan=-np.inf).argmax(axis=1) % GROUPS == items % GROUPS)
    expect(share >= 0.6 or not model.personal, f"only {share:.0%} of the most similar items are of the same group")


def fills_its_lists_under_rules(subject: Subject) -> None:
    data = subject.fitted.data
    settings = RulesSettings(deny=tuple(data.item_ids[:20].to_pylist()), max_per_category=2)
    ruled = subject.fitted.with_rules(Rules.build(settings, data.item_ids, data.catalogue))
    items = ruled.top(np.arange(0, USERS, 8), TOP).items
    expect((items >= 20).all(), "a list is short, or holds a denied item")
    expect(max(np.bincount(row % GROUPS).max() for row in items) <= 2, "a list has too many items of one category")


def takes_newer_data(subject: Subject) -> None:
    """A refresh copes with a new user, a new item, every code changed and repeats allowed."""
    planted = subject.planted
    novelty = planted.test.slice(0, 2).drop_columns(["user_id", "item_id"])
    novelty = novelty.append_column("user_id", pa.array(["a newcomer", "user 1"]))
    novelty = novelty.append_column("item_id", pa.array(["a novelty"] * 2)).select(planted.train.column_names)
    events = Events.from_arrow(pa.concat_tables([planted.train, novelty]), catalogue=planted.catalogue)
    with TemporaryDirectory() as folder:
        subject.fitted.save(folder)
        newer = Recommender.refreshed(Path(folder), Policy(repeat="always"), events)
    expect(len(newer.recommend(n=TOP)) == (USERS + 1) * TOP, "some user got no full list")


SERVING = [explains_by_the_users_own_history, finds_similar_items, fills_its_lists_under_rules, takes_newer_data]
