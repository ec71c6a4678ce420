"""Makes every customer's list, a block at a time, and counts what is on them."""

from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa

from shortlist.models.blocks.recommender import RecommenderBlocks, Served
from shortlist.models.blocks.tasks import Held
from shortlist.models.events import encode, sorted_ids
from shortlist.pipeline.publish.checks import ListCounts, count_list_rows
from shortlist.storage.lake import Lake
from shortlist.storage.spark_lake import Parts

_ROWS_AT_ONCE = 4_000_000


def stage_lists(
    parts: Parts, recommender: RecommenderBlocks, customers: pa.Array, judged: np.ndarray | None, n: int
) -> ListCounts:
    """`customers` are in the order of the recommender's users, with those whom it does not know among them."""
    data, judged = recommender.data, np.zeros(len(customers), bool) if judged is None else judged
    later_blocks = data.user_ids.take(pa.array([span.start for span in data.blocks.spans[1:]], pa.int64()))
    starts = [0, *encode(later_blocks, customers).tolist()]
    work = partial(_stage_block, parts, Held((customers, judged)), n)
    return reduce(add, (tally.get() for tally in recommender.each(work, starts, [*starts[1:], len(customers)])))


def published_tally(lake: Lake, people: pa.Table, recommender: RecommenderBlocks) -> tuple[np.ndarray, ListCounts]:
    """A mask of the `people` who have a history and a published list, and the tally of what is published."""
    columns = ["user_id", "item_id"]
    rows = lake.dataset("recommendations", as_dictionary=columns).to_table(columns=columns)
    user_ids, item_ids = (sorted_ids(rows[column]) for column in columns)
    places = encode(people["user_id"], user_ids)
    judged = (places >= 0) & (encode(people["customer"], recommender.data.user_ids) >= 0)
    among_published = np.zeros(len(user_ids), bool)
    among_published[places[judged]] = True
    who, item = encode(rows["user_id"], user_ids), encode(rows["item_id"], item_ids)
    return judged, ListCounts.of(who, item, among_published, len(item_ids))


def _stage_block(
    parts: Parts, everyone: Held[tuple[pa.Array, np.ndarray]], n: int, served: Served, start: int, stop: int
) -> Held[ListCounts]:
    (customers, judged), recommender, step = everyone.get(), served.recommender, _ROWS_AT_ONCE // n

    def stage(first: int) -> ListCounts:
        some = slice(first, min(first + step, stop))
        lists = recommender.recommend(customers[some], n)
        parts.write(first, lists.rename_columns({"user_id": "customer"}))
        return count_list_rows(lists, customers[some], judged[some], recommender, n)

    return Held(reduce(add, map(stage, range(start, stop, step))))
