"""Models on data in memory: pandas, Polars or Arrow frames with the user's own ids. No engine starts."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shortlist.api.options import overrides
from shortlist.config.settings import Settings
from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.models.dataset import Dataset
from shortlist.models.event_columns import types_in
from shortlist.models.events import Events, encode
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
from shortlist.models.rules.business_rules import without_non_products
from shortlist.pipeline.publish.rules import build_rules, check_rules
from shortlist.readers import Frame, frame_to_events, frame_with_orders, read_items
from shortlist.readers.roles.events import IDS_ALONE
from shortlist.readers.roles.finder import as_setting
from shortlist.readers.roles.names import is_usual
from shortlist.readers.table import is_number_type
from shortlist.storage.schema import ITEM_DETAILS


@dataclass(frozen=True)
class FittedModel:
    """A model with its data. Results are frames of the kind, and ids of the type, that it was given."""

    recommender: Recommender
    source: SourceSettings
    library: str
    id_types: dict[str, pa.DataType]

    def recommend(
        self,
        users: Any = None,
        n: int = 20,
        *,
        histories: Any = None,
        items: Any = None,
        categories: Any = None,
        without: Any = None,
    ) -> Any:
        """`n` unseen items for each of some users, or of all. With `histories`, for the users of that frame.

        For this call, lists can be kept to some `items` and some `categories`, and made `without` some items.
        """
        recommender = self.recommender
        if not (items is None and categories is None and without is None):
            names = None if categories is None else [str(name) for name in _as_list(categories)]
            recommender = recommender.only(self._as_ids(items, "item"), names, self._as_ids(without, "item"))
        if histories is not None:
            events = frame_to_events(histories, Frame(histories).settings_from(self.source))
            recommender = recommender.for_histories(events)
        return self._as_given(self._titled(recommender.recommend(self._as_ids(users, "user"), n)))

    def similar(self, items: Any = None, n: int = 20) -> Any:
        """`item_id, similar_item_id, rank, score` for some items, or for all."""
        rows = self.recommender.similar_items(n, self._as_ids(items, "item"))
        return self._as_given(self._titled(rows, "similar_item_id"))

    def predict(self, pairs: Any) -> Any:
        """`user_id, item_id, prediction` for each row of a frame of pairs, in its order."""
        frame = Frame(pairs)
        ids_alone = frame.settings_from(self.source).model_copy(update=IDS_ALONE)
        table = frame_to_events(pairs, ids_alone).select(["user_id", "item_id"])
        if table.num_rows < len(frame):
            raise InputError("Some pairs have no user id. Fill them in or leave them out.")
        predictions = self.recommender.predict(table["user_id"], table["item_id"])
        return self._as_given(table.append_column("prediction", pa.array(predictions)))

    def __repr__(self) -> str:
        data = self.recommender.data
        return f"<FittedModel {self.recommender.model.name}: {data.n_users:,} users, {data.n_items:,} items>"

    def _titled(self, rows: pa.Table, key: str = "item_id") -> pa.Table:
        if (catalogue := self.recommender.data.catalogue) is None:
            return rows
        return rows.append_column("title", catalogue["title"].take(encode(rows[key], self.recommender.data.item_ids)))

    def _as_ids(self, given: Any, role: str) -> pa.Array | None:
        """The ids in a frame or any other collection, or one id."""
        if given is None:
            return None
        if isinstance(given, np.ndarray) and given.ndim == 2:
            given = pd.DataFrame(given)
        if not (hasattr(given, "columns") or _is_dict_of_columns(given)):
            given = pd.DataFrame({f"{role}_id": pd.Series(_as_list(given), dtype=object)})
        frame = Frame(given)
        return frame.ids(frame.id_columns(role, getattr(self.source, role)), role)

    def _as_given(self, table: pa.Table) -> Any:
        for name in table.column_names:
            if (kind := self.id_types.get("item_id" if name.endswith("_item_id") else name)) is None:
                continue
            with suppress(pa.ArrowInvalid):  # an unknown user may have been asked for by a name that is no number
                table = table.set_column(table.column_names.index(name), name, table[name].cast(kind))
        return as_frame(table, self.library)


def fit(data: Any, model: str = "als", *, items: Any = None, orders: Any = None, **options: Any) -> FittedModel:
    """Fit one model, named by a spec such as `als:rank=64`, on all of a frame.

    `user`, `item`, `rating`, `amount`, `time`, `event_type` and `order` name columns where the usual names do not.
    `items` is a frame of titles and tags, and `orders` one that gives lines their customer and time.
    """
    settings = Settings.parse(overrides(options), "Options")
    if unused := sorted(settings.model_fields_set - {"source", "events", "items", "training", "rules", "seed"}):
        raise InputError(f"`fit` has no use for '{unused[0]}'. It takes one `model`, and `recommend` takes `n`.")
    spec = ModelSpec.parse(model)
    if settings.rules.rotation:
        raise InputError("rules.rotation needs a home, which remembers what was published. `fit` cannot follow it.")
    check_rules(settings.rules, Path.cwd())
    library, data = library_of(data), frame_with_orders(data, orders, settings.source)
    events = events_of(data, items, settings)
    rules = build_rules(settings, Path.cwd(), events)
    events = without_non_products(events, rules).chosen_first()
    dataset = Dataset.from_events(events, repeat=settings.rules.repeat, **settings.training.model_dump())
    frame = Frame(data)
    roles = frame.roles(settings.source)
    kinds = {f"{role}_id": _id_type(frame, roles[role]) for role in ("user", "item")}
    id_types = {name: kind for name, kind in kinds.items() if kind is not None}
    # Pairs and histories are then read as the data was, however few their rows.
    source = settings.source.model_copy(update={role: as_setting(columns) for role, columns in roles.items()})
    return FittedModel(
        Recommender.fit(spec.build(), dataset, settings.seed).with_rules(rules),
        source,
        library,
        id_types,
    )


def recommend(model: FittedModel, users: Any = None, n: int = 20, **options: Any) -> Any:
    """As `FittedModel.recommend`."""
    return model.recommend(users, n, **options)


def predict(model: FittedModel, pairs: Any) -> Any:
    """As `FittedModel.predict`."""
    return model.predict(pairs)


def events_of(data: Any, items: Any, settings: Settings) -> Events:
    catalogue = None if items is None else _catalogue(items, settings)
    rows = frame_to_events(data, settings.source)
    events = Events.from_arrow(rows, catalogue=catalogue, types=settings.events.roles(types_in(rows)))
    amounts = events.targets().amount
    if amounts is not None and settings.source.spend_is_negative is None and (amounts < 0).mean() > 0.5:
        raise InputError(
            "Most amounts are negative. If that is spending, pass spend_is_negative=True; if refunds, False."
        )
    return events


def library_of(frame: Any) -> str:
    return type(frame).__module__.partition(".")[0]


def as_frame(table: pa.Table, library: str) -> Any:
    if library == "polars":
        import polars

        return polars.from_arrow(table)
    return table if library == "pyarrow" else table.to_pandas()


def _catalogue(items: Any, settings: Settings) -> pa.Table:
    """A frame of items as a catalogue, read just as a file would be."""
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as folder:
        try:
            pq.write_table(pa.table(items), f"{folder}/items.parquet")
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"`items` should be a frame with one type in each column: {error.args[-1]}") from None
        rows = read_items(f"{folder}/items.parquet", settings.items, Path.cwd()).table
    rows = rows.filter(rows["problem"].is_null()).sort_by([("line", "descending")])  # the last row for an id wins
    return rows.select(["item_id", *ITEM_DETAILS, "tags", "attributes"])


def _as_list(given: Any) -> list[Any]:
    """The values of any collection, or one value."""
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0
    return [one.as_py() if isinstance(one, pa.Scalar) else one for one in ([given] if is_one else given)]


def _is_dict_of_columns(given: Any) -> bool:
    """Whether it is a dictionary of columns, and not one whose keys are ids."""
    return isinstance(given, dict) and any(isinstance(key, str) and is_usual(key) for key in given)


def _id_type(frame: Frame, columns: list[str]) -> pa.DataType | None:
    """The type of a column of numeric ids or, if it is categorical, of its categories."""
    kind = frame.column(columns[0]).type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind if len(columns) == 1 and is_number_type(kind) else None
