"""Writes `customer_features`, the histograms of each customer's target events, and hands it to the champion."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.settings import FeatureSettings, TrainingSettings
from shortlist.models.base import Model
from shortlist.models.buckets import even_spans
from shortlist.models.events import NO_TIME, Events, count_codes
from shortlist.models.kernels.threads import run_blocks
from shortlist.models.retail.histograms import FEATURES, HistogramModel, StoredHistograms, histogram_table
from shortlist.pipeline.prepare.events import groups_of, pseudonymous, shared_events
from shortlist.pipeline.prepare.recipe import current_recipe
from shortlist.pipeline.workspace import Workspace

_EVENTS_AT_ONCE = 1_000_000


def write_features(work: Workspace) -> None:
    events, zone = pseudonymous(work, shared_events(work).targets()), work.settings.source.time_zone
    buckets = events.buckets.map(partial(_histograms, work.settings.features, zone)).cache()
    tables, schema = iter(buckets), FEATURES
    if work.lake.rows("anonymous_groups"):
        groups = groups_of(work, events.user_ids)
        shares, places = _attribute_shares(work.lake.get("anonymous_groups"), groups)
        schema = schema.append(pa.field("attributes", shares.type))
        tables = (
            table.append_column("attributes", shares.take(places[span]))
            for table, span in zip(tables, buckets.spans, strict=True)
        )
    note = {"recipe": current_recipe(work), "in_utc": zone in (None, "UTC"), **work.settings.features.model_dump()}
    batches = (batch for table in tables for batch in table.to_batches())
    work.lake.put("customer_features", pa.RecordBatchReader.from_batches(schema, batches), note=note)
    buckets.drop()


def with_stored_histograms(work: Workspace, model: Model[Any]) -> Model[Any]:
    """Give a histogram model `customer_features`, for its fit on all the data.

    Never call it for a fit that is measured: the table includes the held-out events.
    """
    leaves_pairs_out = work.settings.training != TrainingSettings() or work.settings.rules.non_products
    if isinstance(model, HistogramModel) and not leaves_pairs_out:
        note = work.lake.note("customer_features")
        if note.get("recipe") == work.lake.note("splits")["recipe"]:
            read = partial(work.lake.get, "customer_features", FEATURES.names)
            model.use_histograms(StoredHistograms(read, note["by"], note["top_businesses"], note["in_utc"]))
    return model


def _histograms(settings: FeatureSettings, zone: str | None, events: Events) -> pa.Table:
    """A row for each user, with weekdays in the source's time zone."""
    per_user = count_codes(events.user, events.n_users)
    starts = np.concatenate([[0], np.cumsum(per_user)])

    def table_of(users: slice) -> pa.Table:
        some = replace(events, traits=None).select(slice(starts[users.start], starts[users.stop]))
        time = _local(some.time, zone) if zone and some.time is not None else some.time
        some = replace(some, user=some.user - np.int32(users.start), user_ids=events.user_ids[users], time=time)
        return histogram_table(some, settings.by, settings.top_businesses)

    return pa.concat_tables(run_blocks(table_of, even_spans(per_user, 1 + len(events) // _EVENTS_AT_ONCE)))


def _local(time: np.ndarray, zone: str) -> np.ndarray:
    moments = pa.array(time, pa.timestamp("us", zone), mask=time == NO_TIME)
    return pc.local_timestamp(moments).cast(pa.int64()).fill_null(NO_TIME).to_numpy()


def _attribute_shares(described: pa.Table, groups: np.ndarray) -> tuple[pa.Array, pa.Array]:
    """A map from `attribute=value` to its share for each described group, and the place there of each of `groups`."""
    keys = pc.binary_join_element_wise(described["attribute"], described["value"], "=")
    rows = described.append_column("key", keys).sort_by([("group_id", "ascending"), ("key", "ascending")])
    known, starts = np.unique(rows["group_id"].to_numpy(), return_index=True)
    entries = (rows[name].combine_chunks() for name in ("key", "share"))
    shares = pa.MapArray.from_arrays(np.append(starts, rows.num_rows).astype(np.int32), *entries)
    return shares, pc.index_in(pa.array(groups, pa.int64()), pa.array(known, pa.int64()))
