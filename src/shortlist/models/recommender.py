"""A fitted model with all that models share: ids, seen items, top-N, the fallback, saving and loading."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError
from shortlist.models import storage
from shortlist.models.base import Model, RatingModel
from shortlist.models.best import Best, as_bits
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events, encode, sorted_ids
from shortlist.models.fallback import Fallback
from shortlist.models.policy import Policy
from shortlist.models.popular import Popular
from shortlist.models.threads import even_blocks, one_blas_thread, run_blocks

Ids: TypeAlias = Sequence[str] | pa.Array | pa.ChunkedArray

_USERS_PER_BLOCK = 512
_BYTES_PER_BLOCK = 2**24
_ROWS_PER_BATCH = 2**17


@dataclass(frozen=True)
class Lists:
    """One row per user, best first, as wide as `n` or the catalogue, whichever is less."""

    items: np.ndarray
    """Item codes; -1 once a user has no unseen item left."""
    scores: np.ndarray
    from_model: np.ndarray
    """How many places at the head of each row the model chose. Popularity filled the rest."""


class Recommender:
    """Lists and predicted ratings from a fitted model and the data whose users it serves."""

    def __init__(self, model: Model[Any], data: Dataset, fallback: Fallback | None = None) -> None:
        self.model = model
        self.data = data
        self._fallback = fallback or Fallback.of(data, with_ratings=model.predicts_ratings)

    @classmethod
    def fit(cls, model: Model[Any], data: Dataset, seed: int = 0) -> Self:
        if not data.counts.nnz:
            raise InputError("There are no interactions to learn from. Add data, or lower the minimum counts.")
        if reason := model.unsuited(data):
            raise InputError(f"Model '{model.name}' {reason}. Choose another: `shortlist models` lists them.")
        with one_blas_thread:
            model.fit(data, seed)
        return cls(model, data)

    def top(self, users: np.ndarray, n: int) -> Lists:
        """The best `n` unseen items for each user code. A code of -1 is a user with no history."""
        if n < 1:
            raise InputError(f"A list cannot have {n} items. Ask for 1 or more.")
        data, fallback, users = self.data, self._fallback, _codes(users, self.data.n_users)
        width = min(n, data.n_items)
        items, scores = np.full((len(users), width), -1, np.int32), np.zeros((len(users), width), np.float32)
        from_model = np.zeros(len(users), np.int32)
        unknown = as_bits(~fallback.known)
        banned = unknown if self.model.scores_cold_items else as_bits(fallback.popular.share == 0)

        def ask_model(rows: np.ndarray) -> None:
            best = Best(data.seen, users[rows], banned, width)
            self.model.offer(data, users[rows], best)
            items[rows], scores[rows] = best.lists()
            from_model[rows] = (items[rows] >= 0).sum(axis=1)

        def fill(rows: np.ndarray) -> None:
            best = Best(data.seen, users[rows], unknown, width)
            best.exclude(items[rows])
            fallback.popular.offer(data, users[rows], best)
            places = np.arange(width) - from_model[rows, None]
            more_items, more_scores = (np.take_along_axis(part, places, axis=1) for part in best.lists())
            items[rows] = np.where(places < 0, items[rows], more_items)
            scores[rows] = np.minimum.accumulate(np.where(places < 0, scores[rows], more_scores), axis=1)

        size = max(1, min(_USERS_PER_BLOCK, _BYTES_PER_BLOCK // (len(banned) + 32 * width + 1)))
        has_pairs = (users >= 0) & (data.counts.indptr[users + 1] > data.counts.indptr[users])
        run_blocks(ask_model, _in_blocks(has_pairs, size))
        run_blocks(fill, _in_blocks(from_model < width, size))
        return Lists(items, scores, from_model)

    def recommend(self, user_ids: Ids | None = None, n: int = 20) -> pa.Table:
        """`user_id, item_id, rank, score, source, reason` for each distinct id, or for every user."""
        if user_ids is None:
            ids, users = self.data.user_ids, np.arange(self.data.n_users)
        else:
            ids = pc.unique(_text(user_ids))
            users = encode(ids, self.data.user_ids)
        lists = self.top(users, n)
        sources, reasons = pa.array([self.model.name, Popular.name]), pa.array([self.model.reason, Popular.reason])

        def as_table(part: slice) -> pa.Table:
            listed = lists.items[part] >= 0
            rows, places = np.nonzero(listed)
            filled = (places >= lists.from_model[part][rows]).astype(np.int8)
            return pa.table(
                {
                    "user_id": ids[part].take(rows),
                    "item_id": self.data.item_ids.take(lists.items[part][listed]),
                    "rank": (places + 1).astype(np.int32),
                    "score": lists.scores[part][listed],
                    "source": sources.take(filled),
                    "reason": reasons.take(filled),
                }
            )

        parts = even_blocks(len(users), max(1, _ROWS_PER_BATCH // max(1, lists.items.shape[1])))
        return pa.concat_tables(run_blocks(as_table, parts or [slice(0, 0)]))

    def for_histories(self, histories: pa.Table) -> Self:
        """A recommender for the users of a table of events, without retraining. Unknown items are ignored.

        The table has `user_id`, `item_id` and, if the training data had them, `rating`, `amount` and `timestamp`.
        """
        for name in ("user_id", "item_id"):
            if name not in histories.column_names:
                raise InputError(f"The histories have no column '{name}'. They need 'user_id' and 'item_id'.")
            histories = histories.set_column(histories.column_names.index(name), name, _text(histories[name]))
        usable = histories.filter(encode(histories["item_id"], self.data.item_ids) >= 0)
        try:
            events = Events.from_arrow(usable, user_ids=sorted_ids(histories["user_id"]), item_ids=self.data.item_ids)
        except pa.ArrowException:
            raise InputError("In histories, give 'rating' and 'amount' as numbers and 'timestamp' as times.") from None
        policy = Policy(repeat=self.data.repeat)
        data = Dataset.under(policy, replace(events, catalogue=self.data.catalogue), self.data.now)
        with one_blas_thread:
            return type(self)(self.model.fold_in(data), data, self._fallback)

    def predict(self, user_ids: Ids, item_ids: Ids) -> np.ndarray:
        """A rating for each pair of ids, in the order given."""
        users, items = encode(_text(user_ids), self.data.user_ids), encode(_text(item_ids), self.data.item_ids)
        return self.predict_codes(users, items)

    def predict_codes(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A rating on the training scale for each pair of codes. A code of -1 is unknown, and gets a mean."""
        if not (isinstance(self.model, RatingModel) and self.model.predicts_ratings):
            raise InputError(f"Model '{self.model.name}' predicts no ratings. Use one that does, such as 'sgd'.")
        if len(users) != len(items):
            raise InputError(f"There are {len(users)} users and {len(items)} items. Give one of each for every pair.")
        users, items = _codes(users, self.data.n_users), _codes(items, self.data.n_items)
        ratings, known = np.full(len(users), np.nan), (users >= 0) & (items >= 0)
        if known.any():
            with one_blas_thread:
                ratings[known] = self.model.predict(self.data, users[known], items[known])
        missing = ~np.isfinite(ratings)
        ratings[missing] = self._fallback.rating(self.data, users[missing], items[missing])
        return ratings.clip(self._fallback.lowest, self._fallback.highest)

    def save(self, folder: Path | str) -> None:
        """Write the model, the ids and the pairs as JSON, NumPy and Arrow files. The events are left out."""
        data, fallback = _fields(replace(self.data, events=None)), _fields(self._fallback)
        data["policy"] = asdict(self.data.policy)
        storage.save({"model": self.model, "data": data, "fallback": fallback}, Path(folder))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        saved = storage.load(Path(folder))
        saved["data"]["policy"] = Policy(**saved["data"]["policy"])
        return cls(saved["model"], Dataset(**saved["data"]), Fallback(**saved["fallback"]))


def _fields(record: Dataset | Fallback) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _in_blocks(wanted: np.ndarray, size: int) -> list[np.ndarray]:
    rows = np.flatnonzero(wanted)
    return [rows[part] for part in even_blocks(len(rows), size)]


def _codes(codes: np.ndarray, count: int) -> np.ndarray:
    """The kernels check no bounds, so this does."""
    codes = np.asarray(codes, np.int64)
    if len(codes) and not (codes.min() >= -1 and codes.max() < count):
        raise IndexError(f"codes run from -1 to {count - 1}")
    return codes


def _text(ids: Ids) -> pa.Array | pa.ChunkedArray:
    if isinstance(ids, str):
        raise InputError("Give the ids as a list, even if there is only one.")
    if not isinstance(ids, pa.Array | pa.ChunkedArray):
        try:
            ids = pa.array(ids, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # its message would quote an id
            raise InputError("The ids are of mixed or unusual types. Give them all as text.") from None
    if ids.null_count:
        raise InputError(f"An id is missing in {ids.null_count} of the rows. Fill them in or leave them out.")
    return ids.cast(pa.string())
