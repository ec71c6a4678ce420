"""The tables that are derived from the trusted ones, for models to learn from."""

from collections.abc import Iterator
from importlib.metadata import version

import dagster as dg

from shortlist.assets.steps import Step, StepEvent, step
from shortlist.pipeline.prepare.catalogue import write_catalogue
from shortlist.pipeline.prepare.encoding import write_encoded_events
from shortlist.pipeline.prepare.identities import write_identities
from shortlist.pipeline.prepare.profile import write_profile
from shortlist.pipeline.prepare.splits import write_splits

EVENTS = ["encoded_events", "item_codes", "identities", "catalogue"]
"""The tables that a step reads to get the coded events."""
GROUPS = ["customer_groups", "anonymous_groups"]
"""The tables that give customers the attribute shares of their group. They are absent without anonymisation."""


def _derived(table: str, deps: list[str], description: str, tool: str = "spark") -> dg.AssetSpec:
    """With a code version, writing a table again from the same inputs leaves the assets downstream current."""
    return dg.AssetSpec(
        table,
        deps=deps,
        description=description,
        group_name="prepare",
        kinds={tool, "deltalake"},
        code_version=version("shortlist"),
    )


@step(
    _derived(
        "identities",
        ["interactions", "users"],
        "One row per customer: the real id and its pseudonym, a keyed hash. Restricted.",
    )
)
def identities(step: Step) -> Iterator[StepEvent]:
    write_identities(step.work)
    yield step.written("identities")


@step(
    _derived(
        "catalogue",
        ["interactions", "items"],
        "One row per item, from the item table and from what the events say of it.",
    )
)
def catalogue(step: Step) -> Iterator[StepEvent]:
    write_catalogue(step.work)
    yield step.written("catalogue")


@step(
    _derived("item_codes", ["interactions"], "One row per item with events: its code in `encoded_events`."),
    _derived(
        "encoded_events",
        ["interactions", "identities", "item_codes"],
        "One row per event, with codes for ids, in buckets of customers. Only changed batches are encoded.",
    ),
)
def encoding(step: Step) -> Iterator[StepEvent]:
    write_encoded_events(step.work)
    yield step.written("item_codes")
    yield step.written("encoded_events")


@step(
    _derived("item_profile", EVENTS, "One row per item with events: how many, and by how many customers.", "numpy"),
    _derived(
        "profile",
        ["identities", "item_profile"],
        "One row of counts: rows, users, items, sparsity, and rows per user and per item.",
        "numpy",
    ),
)
def profiles(step: Step) -> Iterator[StepEvent]:
    counts = write_profile(step.work)
    yield step.written("item_profile")
    yield step.written("profile", counts)


@step(
    dg.AssetSpec(
        "splits",
        deps=[*EVENTS, *GROUPS],
        description="One row per event, under its customer's pseudonym, marked train, validation or test.",
        group_name="models",
        kinds={"numpy", "deltalake"},
    )
)
def splits(step: Step) -> Iterator[StepEvent]:
    yield step.written("splits", write_splits(step.work))
