"""Makes every customer's list, a block at a time, and counts their faults."""

from bisect import bisect_left
from collections import Counter
from functools import partial

import pyarrow as pa

from shortlist.models.blocks.recommender import RecommenderBlocks, Served
from shortlist.models.blocks.tasks import Held
from shortlist.pipeline.publish.checks import count_faults
from shortlist.storage.spark_lake import Parts

_ROWS_AT_ONCE = 4_000_000


def stage_lists(parts: Parts, recommender: RecommenderBlocks, customers: pa.Array, n: int) -> Counter[str]:
    """Write the lists of some pseudonyms, which are in order. The recommender need not know them all."""
    data = recommender.data
    later_blocks = data.user_ids.take(pa.array([span.start for span in data.blocks.spans[1:]], pa.int64()))
    starts = [0, *(bisect_left(customers, first, key=pa.StringScalar.as_py) for first in later_blocks.to_pylist())]
    work = partial(_stage_block, parts, Held(customers), n)
    return sum(recommender.each(work, starts, [*starts[1:], len(customers)]), Counter())


def _stage_block(parts: Parts, everyone: Held[pa.Array], n: int, served: Served, start: int, stop: int) -> Counter[str]:
    customers, recommender, step = everyone.get(), served.recommender, _ROWS_AT_ONCE // n

    def stage(first: int) -> Counter[str]:
        some = customers[first : min(first + step, stop)]
        lists = recommender.recommend(some, n)
        parts.write(first, lists.rename_columns({"user_id": "customer"}))
        return count_faults(lists, some, recommender, n)

    return sum(map(stage, range(start, stop, step)), Counter())
