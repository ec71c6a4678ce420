"""Reads the events that models learn from, in memory or into buckets, and puts them under pseudonyms."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from shortlist.models.events import Events, encode
from shortlist.pipeline.prepare.encoded_events import EncodedEvents
from shortlist.pipeline.prepare.encoding import encoded_events
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.privacy.k_anonymity import traits
from shortlist.pipeline.train.placement import placement
from shortlist.pipeline.workspace import Workspace


def read_events(work: Workspace, table: EncodedEvents | None = None) -> Events:
    """All the events, or those of `table`, under real ids, with users coded in the order of their pseudonyms."""
    table, place = table or encoded_events(work), placement(work)
    if place.backend.in_memory:
        return table.with_catalogue(table.read(real_ids=True))
    tasks = [partial(part.read, real_ids=True) for part, _, _ in table.divide(place.buckets)]
    return table.with_catalogue(Events.from_buckets(place.backend, tasks, table.item_ids, table.columns))


def shared_events(work: Workspace) -> Events:
    """As `read_events`, but read once for all the stages up to the splits."""
    versions = tuple(work.lake.version(table) for table in ("interactions", "users", "catalogue"))
    return work.keep("events", versions, lambda: read_events(work))


def pseudonymous(work: Workspace, events: Events) -> Events:
    """Events as models may see them: pseudonyms for ids, no context, and attributes only as groups' shares."""
    people = identities(work)
    return with_customers(
        work, events, people["customer"].chunk(0).take(encode(events.user_ids, people["user_id"].chunk(0)))
    )


def with_customers(work: Workspace, events: Events, customers: pa.Array) -> Events:
    """The events with these pseudonyms for their users, and with those customers' traits."""
    described = work.lake.get("anonymous_groups") if work.lake.rows("anonymous_groups") else None
    groups = np.empty(0, np.int64) if described is None else groups_of(work, customers)
    if events.stored is None:
        return _with_users(described, events, (customers, groups))
    users = events.stored.put((customers[span], groups[span]) for span in events.stored.spans)
    return replace(
        events.unrestricted(), user_ids=customers, stored=events.stored.map(partial(_with_users, described), users)
    )


def groups_of(work: Workspace, customers: pa.Array) -> np.ndarray:
    """Each pseudonym's anonymous group, or -1."""
    members = work.lake.get("customer_groups")
    return np.append(members["group_id"].to_numpy(), -1)[encode(customers, members["customer"].combine_chunks())]


def _with_users(described: pa.Table | None, events: Events, users: tuple[pa.Array, np.ndarray]) -> Events:
    customers, groups = users
    shares = None if described is None else traits(described, groups)
    return replace(events.unrestricted(), user_ids=customers, traits=shares)
