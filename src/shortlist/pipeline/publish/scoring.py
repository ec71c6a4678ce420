"""Makes every customer's list, a bucket at a time, and counts their faults."""

from bisect import bisect_left
from collections import Counter
from functools import partial
from itertools import pairwise

import pyarrow as pa

from shortlist.models.kernels.threads import even_blocks
from shortlist.models.recommender import Recommender, UserRange
from shortlist.pipeline.publish.checks import count_faults
from shortlist.storage.spark_lake import Parts

_ROWS_AT_ONCE = 4_000_000


def stage_lists(parts: Parts, recommender: Recommender, customers: pa.Array, n: int) -> Counter[str]:
    """Write the lists of some pseudonyms, which are in order. The recommender need not know them all."""
    buckets = recommender.buckets
    firsts = [recommender.data.user_ids[span.start].as_py() for span in buckets.spans[1:]]
    starts = [0, *(bisect_left(customers, first, key=pa.StringScalar.as_py) for first in firsts)]
    shares = buckets.put(customers[start:stop] for start, stop in pairwise([*starts, len(customers)]))
    faults = buckets.map(partial(_stage_bucket, parts, n), shares, starts).sum()
    shares.drop()
    return faults


def _stage_bucket(parts: Parts, n: int, bucket: UserRange, customers: pa.Array, start: int) -> Counter[str]:
    def stage(some: slice) -> Counter[str]:
        lists = bucket.recommender.recommend(customers[some], n)
        parts.write(start + some.start, lists.rename_columns({"user_id": "customer"}))
        return count_faults(lists, customers[some], bucket.recommender, n)

    return sum(map(stage, even_blocks(len(customers), _ROWS_AT_ONCE // n)), Counter())
