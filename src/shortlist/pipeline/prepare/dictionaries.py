"""Updates a dictionary: a table that gives each id a lasting `code`, and counts its `events`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def updated_dictionary(
    known: pa.Table, counts: pa.Table, next_code: int, complete: Callable[[pa.Table], pa.Table], *, adding: bool
) -> tuple[pa.Table, int]:
    """The new dictionary, and the code after its last. An id that has gone takes its code with it.

    `counts` has the ids and their `events`: all of them or, when `adding`, those since `known` was made.
    `complete` gives the rows of new ids their other columns, and the order in which they get codes.
    """
    key = known.column_names[0]
    counts = counts.select([key, "events"]).cast(known.select([key, "events"]).schema)
    if adding:
        both = pa.concat_tables([known.select([key, "events"]).filter(pc.field("events") > 0), counts])
        counts = both.group_by(key).aggregate([("events", "sum")]).rename_columns({"events_sum": "events"})
    places = pc.index_in(counts[key], known[key].combine_chunks())
    staying = known.take(places.drop_null()).drop_columns("events")
    staying = staying.append_column("events", counts["events"].filter(places.is_valid()))
    new = complete(counts.filter(places.is_null()))
    new = new.append_column("code", pa.array(np.arange(next_code, next_code + len(new), dtype=np.int32)))
    return pa.concat_tables(rows.select(known.column_names) for rows in (staying, new)), next_code + len(new)
