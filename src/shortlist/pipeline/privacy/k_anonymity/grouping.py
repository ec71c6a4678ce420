"""Puts customers in groups of at least k, and describes the groups in place of the customers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.pipeline.privacy.k_anonymity.attributes import MISSING, Attribute, code_attribute
from shortlist.pipeline.privacy.k_anonymity.merging import merge_buckets

DESCRIPTION = pa.schema(
    {
        "group_id": pa.int32(),
        "customers": pa.int64(),
        "attribute": pa.string(),
        "value": pa.string(),
        "share": pa.float64(),
    }
)


class TooFewCustomers(InputError):
    """There are not enough customers for even one group."""


@dataclass(frozen=True)
class Grouping:
    """The customers' anonymous groups."""

    group: np.ndarray
    """Each row's group, from 0."""
    sizes: np.ndarray
    """The number of customers in each group."""
    left_out: list[str]
    """The attributes that were not used: nearly unique, or without a value that k customers share."""
    information_loss: float
    """The chance that a value drawn from a group's description is not the customer's own value or band.

    It is the mean over every customer's known values of the attributes in use: 0 if the groups
    describe their members exactly, and 1 if they say nothing true. A value too rare to show is lost.
    """
    description: pa.Table
    """For each group and attribute, the share of the group's buckets with each value, ignoring missing ones.

    Buckets are counted and not customers, so the shares do not say how few have a value. Values that
    fewer than k customers have are pooled as `(other)`, or ignored if even the pool is that small.
    A group of which nothing is known has no rows.
    """


def group_customers(attributes: pa.Table, k: int) -> Grouping:
    """Bottom-up k-anonymity for a table with one row per customer and one column of text per attribute.

    The order of the rows and of the columns does not matter. Unlike in the original method, a short
    last group may join a bucket that stood alone, so that any k customers can be grouped.
    """
    customers = attributes.num_rows
    if k < 1:
        raise InputError(f"k cannot be {k}. Give the least number of customers in a group, such as 10.")
    if customers < k:
        raise TooFewCustomers(f"Groups of {k} need at least {k} customers, and there are {customers}.")
    coded = {name: code_attribute(name, attributes[name], k) for name in sorted(attributes.column_names)}
    used = [attribute for attribute in coded.values() if attribute is not None]
    bucket, example = _buckets(used, customers)
    codes = np.array([attribute.codes[example] for attribute in used], np.uint8).reshape(len(used), len(example))
    bucket_sizes = np.bincount(bucket)
    group_of_bucket = merge_buckets(codes, bucket_sizes, k)
    group = group_of_bucket[bucket].astype(np.int32)
    sizes = np.bincount(group)

    parts, known, kept = [DESCRIPTION.empty_table()], 0, 0.0
    for attribute, values in zip(used, codes, strict=True):
        part, own_share = _describe(attribute, values, group_of_bucket, sizes)
        parts.append(part)
        shown = np.bincount(attribute.codes)[values] >= k
        known += int(bucket_sizes[values != MISSING].sum())
        kept += float((bucket_sizes * own_share)[shown].sum())
    description = pa.concat_tables(parts).sort_by("group_id")
    left_out = [name for name, attribute in coded.items() if attribute is None]
    return Grouping(group, sizes, left_out, 1 - kept / known if known else 0.0, description)


def traits(described: pa.Table, group_of_user: np.ndarray) -> csr_array:
    """Users by attribute values, in text order: the shares in each user's group. Group -1 gives an empty row."""
    group, users = described["group_id"].to_numpy(), np.asarray(group_of_user, np.int64)
    texts = (described[name].cast(pa.string()) for name in ("attribute", "value"))
    attribute, value = (pc.rank(text, tiebreaker="dense").to_numpy() for text in texts)
    columns, column = np.unique(attribute * (len(described) + 1) + value, return_inverse=True)
    groups = max(int(group.max(initial=-1)), int(users.max(initial=-1))) + 1
    shares = described["share"].to_numpy().astype(np.float32)
    by_group = csr_array((shares, (group, column.astype(np.int32))), shape=(groups + 1, len(columns)))
    return by_group[np.where(users < 0, groups, users)]


def _buckets(used: list[Attribute], customers: int) -> tuple[np.ndarray, np.ndarray]:
    """Each customer's bucket, numbered in text order, and one customer from each bucket."""
    order = np.lexsort([attribute.codes for attribute in reversed(used)]) if used else np.arange(customers)
    first = np.arange(customers) == 0
    for attribute in used:
        first[1:] |= np.diff(attribute.codes[order]) != 0
    bucket = np.empty(customers, np.int64)
    bucket[order] = np.cumsum(first) - 1
    return bucket, order[first]


def _describe(
    attribute: Attribute, values: np.ndarray, group_of_bucket: np.ndarray, sizes: np.ndarray
) -> tuple[pa.Table, np.ndarray]:
    """One attribute's rows of the description, and for each bucket the share that its own label has there."""
    label, width = attribute.label_of_code[values], len(attribute.labels)
    shown = label >= 0
    groups = group_of_bucket[shown]
    cells, cell, buckets = np.unique(groups * width + label[shown], return_inverse=True, return_counts=True)
    group, value = np.divmod(cells, width)
    share, own_share = buckets / np.bincount(groups)[group], np.zeros(len(values))
    own_share[shown] = share[cell]
    names, labels = pa.repeat(attribute.name, len(cells)), pa.array(attribute.labels).take(value)
    return pa.table([group.astype(np.int32), sizes[group], names, labels, share], schema=DESCRIPTION), own_share
