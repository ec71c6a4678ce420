"""Makes every customer's list, a bucket at a time, and counts their faults."""

from bisect import bisect_left
from collections import Counter
from functools import partial
from itertools import pairwise

import pyarrow as pa

from shortlist.models.kernels.threads import even_blocks
from shortlist.models.recommender import Recommender, UserRange
from shortlist.models.rules.scope import Scope
from shortlist.pipeline.publish.checks import count_faults
from shortlist.storage.spark_lake import Parts

_ROWS_AT_ONCE = 4_000_000
_NOBODY = "no such customer"


def stage_lists(parts: Parts, recommender: Recommender, customers: pa.Array, n: int, scope: Scope) -> Counter[str]:
    """Write the lists of some pseudonyms, which are in order. The recommender need not know them all."""
    buckets, places = recommender.buckets, scope.places_of(customers)
    firsts = [recommender.data.user_ids[span.start].as_py() for span in buckets.spans[1:]]
    starts = [0, *(bisect_left(customers, first, key=pa.StringScalar.as_py) for first in firsts)]
    spans = [slice(*ends) for ends in pairwise([*starts, len(customers)])]
    shares = buckets.put((customers[span], places[span]) for span in spans)
    faults = buckets.map(partial(_stage_bucket, parts, n, scope.without_customers()), shares, starts).sum()
    shares.drop()
    return faults


def _stage_bucket(
    parts: Parts, n: int, scope: Scope, bucket: UserRange, share: tuple[pa.Array, pa.Array], start: int
) -> Counter[str]:
    (customers, places), faults = share, Counter[str]()
    for block in even_blocks(len(customers), max(1, _ROWS_AT_ONCE // (n * scope.lists_each))):
        lists = []
        for part in scope.parts(bucket.recommender, places[block]):
            lists.append(scope.recommend(part, owners := customers[block].take(part.rows), n))
            faults += count_faults(lists[-1], owners, part.recommender, n)
        parts.write(start + block.start, pa.concat_tables(lists).rename_columns({"user_id": "customer"}))
    return faults


def fallback_lists(recommender: Recommender, n: int, scope: Scope) -> pa.Table:
    """The lists of someone unknown. If the scope has places, a last column `within` says for which, or is null."""
    nobody = pa.array([_NOBODY])
    if scope.sold is None:
        return scope.lists(recommender, nobody, pa.nulls(1, pa.string()), n)
    places, lists = pa.array([None, *scope.sold["within"].unique().to_pylist()], pa.string()), []
    for part in scope.parts(recommender, places):
        rows = scope.recommend(part, nobody, n)
        lists.append(rows.append_column("within", pa.repeat(places[part.rows[0]], len(rows))))
    return pa.concat_tables(lists)
