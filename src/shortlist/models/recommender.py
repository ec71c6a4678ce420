"""A fitted model with all that models share: ids, rules, top-N, reasons, the fallback, saving and loading."""

from collections.abc import Sequence
from copy import copy
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.rules import Repeat
from shortlist.errors import InputError
from shortlist.models import saved_data, storage
from shortlist.models.base import Model, RatingModel
from shortlist.models.baselines.fallback import Fallback
from shortlist.models.baselines.popular import Popular
from shortlist.models.buckets import Backend, Buckets
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME, Events, encode, followed_by_others, sorted_ids
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.fitting import fits_on_buckets, items_to_train_on, require_learnable, scores_on_buckets
from shortlist.models.ids import Ids, as_codes, as_text
from shortlist.models.kernels.threads import even_blocks, one_blas_thread, run_blocks
from shortlist.models.neighbours.similar_items import similar_items
from shortlist.models.policy import Policy
from shortlist.models.reasons import because, with_signal_reasons
from shortlist.models.rules.business_rules import Rules, without_non_products
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.models.rules.filters import filtered_rules
from shortlist.models.rules.new_items import NewItemScores
from shortlist.models.top_n import Lists, Origin, Owners, ScoreSource, choose

_ROWS_PER_BATCH = 2**15
_NOT_THE_MODEL = {Popular.name: Popular.reason, "new": "New in the range", "pin": "A featured item"}
"""The `source` and the `reason` of each later `Origin`."""


class UserRange(NamedTuple):
    """One bucket's users: a recommender in memory that knows them, and its codes for them."""

    recommender: Recommender
    users: slice


class Recommender:
    """Lists and predicted ratings from a fitted model and the data whose users it serves.

    The items that the model was trained on have the first codes of `data`. Any others came after it, or nobody
    had chosen them. If the data is stored, its users are served through `buckets`.
    """

    _gathered_from: tuple[Backend, Sequence[slice]] | None = None
    only_own_items = False

    def __init__(
        self, model: Model[Any], data: Dataset, fallback: Fallback | None = None, rules: Rules | None = None
    ) -> None:
        self.model, self.data, self.rules = model, data, rules
        self.fallback = fallback or Fallback.of(data, with_ratings=model.predicts_ratings)
        self._limits = CodedRules.of(rules, data.item_ids)

    @classmethod
    def fit(cls, model: Model[Any], data: Dataset, seed: int = 0) -> Self:
        """Fit the model. Stored data is gathered in this process unless the model fits on buckets."""
        require_learnable(model, data)
        given = data if fits_on_buckets(model) else data.gathered()
        view = given.of_first_items(items_to_train_on(model, given))
        with one_blas_thread:
            model.fit(view, seed)
        fallback = Fallback.of(given, with_ratings=model.predicts_ratings, trained=view.n_items)
        fitted = cls(model, data if scores_on_buckets(model) else given, fallback)
        if fitted.data is given:
            fitted._view = view
        return fitted._scored_where(data)

    @classmethod
    def folded(cls, model: Model[Any], data: Dataset, fallback: Fallback, rules: Rules | None = None) -> Self:
        """A model that was fitted on other users, for those of `data`."""
        folded = cls(model, data if scores_on_buckets(model) else data.gathered(), fallback, rules)
        with one_blas_thread:
            folded.model = model.fold_in(folded._view)
        return folded._scored_where(data)

    @classmethod
    def refreshed(
        cls, folder: Path, policy: Policy, events: Events, now: int = NO_TIME, fallback: Fallback | None = None
    ) -> Self:
        """A saved model for newer events, under any codes, without retraining and without its rules.

        Its own pairs are not read, so users who have left the data are gone. If these are only some of the users,
        `now` and `fallback` are those of them all.
        """
        model = storage.load(folder, "model", mapped=events.stored is not None)
        trained = storage.load(folder, "data", "item_ids")
        data = Dataset.under(policy, events.recoded(followed_by_others(trained, events.item_ids)), now)
        refreshed = cls.folded(model, data, fallback or Fallback(**storage.load(folder, "fallback")).refreshed(data))
        if fallback:
            vars(refreshed.data)["popularity"] = fallback.popular.customers  # the cosines of similar items divide by it
        return refreshed

    def _scored_where(self, data: Dataset) -> Self:
        """Score gathered data by the buckets that it came from: in tasks, unless only one could run at a time."""
        if data.stored is not None and self.data.stored is None:
            backend = data.stored.backend
            self._gathered_from = backend if backend.slots > 1 else Backend(), data.stored.spans
        return self

    @property
    def buckets(self) -> Buckets[UserRange]:
        """The users by bucket. A task gets only its own users' pairs and factors, unless the data was gathered."""
        if self.data.stored is None:
            backend, spans = self._gathered_from or (Backend(), [slice(0, self.data.n_users)])
            served = self if backend.in_memory else self._without_events()
            return Buckets(backend, [partial(UserRange, served, span) for span in spans], spans)
        shards = [self.model.user_shards] if isinstance(self.model, FactorModel) and self.model.user_shards else []
        return self.data.stored.map(partial(_serve_bucket, self.model, self.fallback, self.rules), *shards)

    def _without_events(self) -> Recommender:
        """What tasks need to score gathered data. The events and the derived matrices would double its size."""
        return Recommender(self.model, self.data.without_events(), self.fallback, self.rules)

    def drop(self) -> None:
        """Delete the users' factors if they are in stored shards. The recommender must not be used afterwards."""
        if isinstance(self.model, FactorModel) and self.model.user_shards:
            self.model.user_shards.drop()

    def with_rules(self, rules: Rules | None) -> Self:
        """The same model under these rules, in place of any that it had."""
        ruled = copy(self)
        ruled.rules, ruled._limits = rules, CodedRules.of(rules, self.data.item_ids)
        for name in ("_citable", "_new_item_scores"):
            vars(ruled).pop(name, None)
        return ruled

    def only(self, items: Ids | None = None, categories: Ids | None = None, without: Ids | None = None) -> Self:
        """The same model and rules, with lists of only some items, in only some categories, or without some items."""
        return self.with_rules(filtered_rules(self.rules, self.data, items, categories, without))

    def narrowed(self, items: np.ndarray, *, own_items: bool) -> Self:
        """A quick `only` for one bucket: to a mask of item codes, and perhaps to each user's own items."""
        has_new = self._limits.new.any() and self.data.catalogue is not None
        _ = self._sentences, self._citable, has_new and self._new_item_scores  # so that every copy shares them
        other = copy(self)
        other._limits = replace(self._limits, eligible=self._limits.eligible & items)
        other.only_own_items = own_items
        return other

    def with_repeat(self, repeat: Repeat) -> Self:
        """The same fit and the same pairs under another repeat policy."""
        if repeat == self.data.repeat:
            return self
        other = copy(self)
        other.data, other._view = self.data.with_repeat(repeat), self._view.with_repeat(repeat)
        vars(other).pop("_citable", None)
        return other

    @property
    def eligible_items(self) -> np.ndarray:
        """A mask of the item codes that can be on some list."""
        return np.asarray(self.fallback.known & self._limits.eligible)

    def top(self, users: np.ndarray, n: int) -> Lists:
        """The best `n` eligible items for each user code. A code of -1 is a user with no history."""
        users = as_codes(users, self.data.n_users)
        return self._top(users, self.data.user_ids.take(pa.array(users, mask=users < 0)), n)

    def scores(self, users: np.ndarray) -> np.ndarray:
        """The model's own scores for some user codes and the items that it was trained on, which come first."""
        with one_blas_thread:
            return self.model.score(self._view, users)

    def _top(self, users: np.ndarray, ids: pa.Array, n: int) -> Lists:
        assert self.data.stored is None or (users < 0).all(), "stored users are served through `buckets`"
        view, fallback, limits = self._view, self.fallback, self._limits
        has_pairs = (users >= 0) & self.model.serves(view, users)
        sources = [
            ScoreSource(partial(self.model.offer, view), fallback.judged_by(self.model), has_pairs),
            ScoreSource(fallback.offer, fallback.known, origin=Origin.POPULAR),
        ]
        if limits.new.any() and self.data.catalogue is not None:
            sources.insert(1, ScoreSource(self._new_item_scores.offer, fallback.known, has_pairs, Origin.NEW))
        owners = Owners(users, self.data.seen, self.data.repeat != "always", limits.excluded_rows(ids))
        if self.only_own_items:
            owners = replace(owners, exclude=[lambda best, rows: best.keep_only(self.data.own_items(users[rows]))])
        return choose(owners, sources, limits, n)

    def recommend(self, user_ids: Ids | None = None, n: int = 20, *, reasons: bool = True) -> pa.Table:
        """`user_id, item_id, rank, score, source, reason, because_item_id` for each distinct id, or for every user.

        Without `reasons`, which saves time, no row names an item of the history.
        """
        if user_ids is None:
            ids, users = self.data.user_ids, np.arange(self.data.n_users)
        else:
            ids = pc.unique(as_text(user_ids))
            users = encode(ids, self.data.user_ids).astype(np.int64)
        lists, item_ids = self._top(users, ids, n), self.data.item_ids
        sources, sentences = pa.array([self.model.name, *_NOT_THE_MODEL]), self._sentences

        def as_table(part: slice) -> pa.Table:
            items, origins = lists.items[part], lists.sources[part]
            listed = items >= 0
            rows, places = np.nonzero(listed)
            filled = origins[listed].astype(np.int32)
            causes = (
                self._causes(users[part], items, origins == Origin.MODEL)[listed] if reasons else np.full(len(rows), -1)
            )
            reason = sentences.take(np.where(causes < 0, filled, len(sources) + causes))
            return pa.table(
                {
                    "user_id": ids[part].take(rows),
                    "item_id": item_ids.take(items[listed]),
                    "rank": (places + 1).astype(np.int32),
                    "score": lists.scores[part][listed],
                    "source": sources.take(filled),
                    "reason": with_signal_reasons(reason, self.data, users[part][rows], items[listed], causes),
                    "because_item_id": item_ids.take(pa.array(causes, mask=causes < 0)),
                }
            )

        parts = even_blocks(len(users), max(1, _ROWS_PER_BATCH // max(1, lists.items.shape[1])))
        return pa.concat_tables(run_blocks(as_table, parts or [slice(0, 0)]))

    def _causes(self, users: np.ndarray, items: np.ndarray, from_model: np.ndarray) -> np.ndarray:
        """The item of the history behind each place that the model chose, or -1."""
        causes, served = np.full(items.shape, -1, np.int32), from_model.any(axis=1)
        if served.any():
            chosen = np.where(from_model, items, np.int32(-1))[served]
            causes[served] = np.where(chosen < 0, -1, self.model.explain(self._citable, users[served], chosen))
            causes[self._limits.denied[causes]] = -1  # a user's own model may explain from histories that it stored
        return causes

    @cached_property
    def _sentences(self) -> pa.Array:
        return pa.concat_arrays([pa.array([self.model.reason, *_NOT_THE_MODEL.values()]), because(self.data)])

    @cached_property
    def _new_item_scores(self) -> NewItemScores:
        return NewItemScores.of(self.data, self._limits.new)

    @cached_property
    def _view(self) -> Dataset:
        """The data as the model takes it."""
        return self.data.of_first_items(len(self.fallback.learnt))

    @cached_property
    def _citable(self) -> Dataset:
        """The pairs that can be a reason: none that is disliked or denied, whatever it added to a score."""
        return self._view.without_dislikes().without_items(self._limits.denied)

    def similar_items(self, n: int = 20, item_ids: Ids | None = None) -> pa.Table:
        """`item_id, similar_item_id, rank, score` for some known items or all, under the rules that are about items."""
        asked = True if item_ids is None else encode(self.data.item_ids, pc.unique(as_text(item_ids))) >= 0
        return similar_items(self.model, self.data, self.fallback, self._limits, n, asked)

    def for_histories(self, histories: pa.Table) -> Self:
        """A recommender for the users of a table of events, without retraining. Unknown items are ignored.

        The table has `user_id`, `item_id` and, as in training, `rating`, `amount`, `timestamp` and `event_type`.
        """
        for name in ("user_id", "item_id"):
            if name not in histories.column_names:
                raise InputError(f"The histories have no column '{name}'. They need 'user_id' and 'item_id'.")
            histories = histories.set_column(histories.column_names.index(name), name, as_text(histories[name]))
        usable = histories.filter(encode(histories["item_id"], self.data.item_ids) >= 0)
        try:
            users = sorted_ids(histories["user_id"])
            events = Events.from_arrow(usable, user_ids=users, item_ids=self.data.item_ids, types=self.data.types)
        except pa.ArrowException:
            raise InputError("In histories, give 'rating' and 'amount' as numbers and 'timestamp' as times.") from None
        events = without_non_products(replace(events, catalogue=self.data.catalogue), self.rules)
        data = Dataset.under(Policy(repeat=self.data.repeat), events, self.data.now)
        return self.folded(self.model, data, self.fallback, self.rules)

    def predict(self, user_ids: Ids, item_ids: Ids) -> np.ndarray:
        """A rating for each pair of ids, in the order given."""
        users, items = encode(as_text(user_ids), self.data.user_ids), encode(as_text(item_ids), self.data.item_ids)
        return self.predict_codes(users, items)

    def predict_codes(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A rating on the training scale for each pair of codes. A code of -1 is unknown, and gets a mean."""
        if not (isinstance(self.model, RatingModel) and self.model.predicts_ratings):
            raise InputError(f"Model '{self.model.name}' predicts no ratings. Use one that does, such as 'sgd'.")
        if len(users) != len(items):
            raise InputError(f"There are {len(users)} users and {len(items)} items. Give one of each for every pair.")
        users, items = as_codes(users, self.data.n_users), as_codes(items, self.data.n_items)
        asked, last = items.copy(), self._view.n_items - 1
        if not (self.fallback.learnt[last] or self.model.scores_cold_items):  # it stands for all that nobody rated
            asked[(items > last) & np.isnan(np.append(self.fallback.item_means, np.nan)[items])] = last
        ratings, known = np.full(len(users), np.nan), (users >= 0) & (asked >= 0) & (asked <= last)
        if known.any():
            with one_blas_thread:
                ratings[known] = self.model.predict(self._view, users[known], asked[known])
        missing = ~np.isfinite(ratings)
        ratings[missing] = self.fallback.rating(self.data, users[missing], items[missing])
        return ratings.clip(self.fallback.lowest, self.fallback.highest)

    def save(self, folder: Path | str) -> None:
        """Write the model, the ids, the pairs and the rules as JSON, NumPy and Arrow files. The events are left out."""
        model = self.model
        if isinstance(model, FactorModel) and (shards := model.user_shards) is not None:
            shape = self.data.n_users, model.item_factors.shape[1]
            vars(model := copy(model))["user_factors"] = storage.Pieces(np.dtype(np.float32), shape, shards.__iter__)
        fallback = {field.name: getattr(self.fallback, field.name) for field in fields(self.fallback)}
        rules = None if self.rules is None else self.rules.state()
        saved = {"model": model, "data": saved_data.to_fields(self.data), "fallback": fallback, "rules": rules}
        storage.save(saved, Path(folder))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        saved = storage.load(Path(folder))
        rules = None if saved["rules"] is None else Rules.restore(saved["rules"])
        if "repeat" in saved:  # a refresh or a rollback has set it
            saved["data"]["policy"]["repeat"] = saved["repeat"]
        return cls(saved["model"], saved_data.from_fields(saved["data"]), Fallback(**saved["fallback"]), rules)


def _serve_bucket(
    model: Model[Any], fallback: Fallback, rules: Rules | None, data: Dataset, factors: np.ndarray | None = None
) -> UserRange:
    if isinstance(model, FactorModel) and factors is not None:
        model = model.with_users(factors)
    return UserRange(Recommender(model, data, fallback, rules), slice(0, data.n_users))
