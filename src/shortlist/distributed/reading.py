"""Reads a table of events: whole, or dealt into blocks of users by tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from shortlist.models.blocks.events import EventBlocks, bare
from shortlist.models.blocks.tasks import Blocks, Held, Runner, even_spans
from shortlist.models.events import Events, encode
from shortlist.storage.lake import Lake
from shortlist.storage.schema import EVENT_COLUMNS

type _RowGroup = tuple[str, int]


@dataclass(frozen=True)
class EventTable:
    lake: Lake
    name: str
    user: str
    """The column of the users' ids."""
    values: Sequence[str]
    """Whichever of `rating`, `amount` and `timestamp` to read."""
    order: Sequence[str]
    """The columns that give the order of arrival."""
    labels: Sequence[str] = ()
    """Columns of a few words, for a table whose order is that of `Events` already."""
    words: Sequence[str] = ()

    def read_whole(
        self, user_ids: pa.Array | None, catalogue: pa.Table | None
    ) -> tuple[EventBlocks, list[Blocks[np.ndarray]]]:
        """One block, and for each of the `labels` the position of every event's word."""
        table = _in_order(self._load(self._dataset()), self.order)
        events = Events.from_arrow(table.rename_columns({self.user: "user_id"}), user_ids=user_ids, catalogue=catalogue)
        return EventBlocks.of(events), [Blocks.single(self._words(table[name]), events.n_users) for name in self.labels]

    def deal(
        self, runner: Runner, user_ids: pa.Array, item_ids: pa.Array, per_user: np.ndarray, count: int
    ) -> tuple[EventBlocks, list[Blocks[np.ndarray]]]:
        """As `read_whole`, in about `count` blocks. No row comes to this process."""
        spans, ids = even_spans(per_user, count), Held((user_ids, item_ids))
        shares = self._shares(len(spans))
        pieces, filled = zip(*runner.map(partial(self._scatter, ids, spans), shares), strict=True)
        columns = [column.key for column in EVENT_COLUMNS if any(column.name in names for names in filled)]
        gather = partial(self._gather, ids, columns)
        events, *labels = zip(*runner.map(gather, spans, zip(*pieces, strict=True)), strict=True)
        codes = np.empty(0, np.int32)
        frame = Events(user_ids, item_ids, codes, codes).with_gaps(columns)
        blocks, sizes = Blocks(runner, events, spans), [int(per_user[span].sum()) for span in spans]
        return EventBlocks(frame, blocks, sizes), [blocks.like(column) for column in labels]

    @property
    def _columns(self) -> list[str]:
        return [self.user, "item_id", *self.values, *self.order, *self.labels]

    def _dataset(self) -> ds.Dataset:
        return self.lake.dataset(self.name, as_dictionary=[self.user, "item_id", *self.labels])

    def _load(self, dataset: ds.Dataset) -> pa.Table:
        """In large batches, since each has dictionaries of its own to build and look up."""
        return dataset.to_table(columns=self._columns, batch_size=1 << 20)

    def _words(self, column: pa.ChunkedArray) -> np.ndarray:
        return encode(column, pa.array(self.words)).astype(np.int8)

    def _shares(self, count: int) -> list[list[_RowGroup]]:
        files = self.lake.dataset(self.name).get_fragments()
        sizes = {(file.path, group.id): group.num_rows for file in files for group in file.row_groups}
        groups = list(sizes)
        return [groups[span] for span in even_spans(np.array(list(sizes.values())), count)]

    def _scatter(
        self, ids: Held[tuple[pa.Array, pa.Array]], spans: list[slice], groups: list[_RowGroup]
    ) -> tuple[list[Held[pa.Table]], list[str]]:
        """The rows for each block, and the columns that have any value."""
        table, (user_ids, item_ids) = self._read(groups), ids.get()
        user, item = encode(table[self.user], user_ids), encode(table["item_id"], item_ids)
        labels = {name: self._words(table[name]) for name in self.labels}
        rest = {name: table[name] for name in (*self.values, *self.order)}
        table = pa.table({"user": user, "item": item, **rest, **labels}).combine_chunks()
        block = np.repeat(np.arange(len(spans), dtype=np.uint16), [span.stop - span.start for span in spans])[user]
        rows = np.split(np.argsort(block, kind="stable"), np.cumsum(np.bincount(block, minlength=len(spans)))[:-1])
        filled = [name for name in self.values if table[name].null_count < len(table)]
        return [Held(table.take(some)) for some in rows], filled

    def _read(self, groups: list[_RowGroup]) -> pa.Table:
        dataset = self._dataset()
        wanted: dict[str, list[int]] = {}
        for path, group in groups:
            wanted.setdefault(path, []).append(group)
        files = [
            file.subset(row_group_ids=wanted[file.path]) for file in dataset.get_fragments() if file.path in wanted
        ]
        return self._load(ds.FileSystemDataset(files, dataset.schema, dataset.format))

    def _gather(
        self, ids: Held[tuple[pa.Array, pa.Array]], columns: list[str], span: slice, pieces: Sequence[Held[pa.Table]]
    ) -> list[Held[Events] | Held[np.ndarray]]:
        table, (user_ids, item_ids) = _in_order(pa.concat_tables([p.get() for p in pieces]), self.order), ids.get()
        user, item = table["user"].to_numpy() - np.int32(span.start), np.array(table["item"])
        events = Events.from_codes(user, item, table, user_ids[span], item_ids).with_gaps(columns)
        return [Held(bare(events)), *(Held(np.array(table[name])) for name in self.labels)]


def _in_order(table: pa.Table, by: Sequence[str]) -> pa.Table:
    """Without the columns `by`: a position, or a batch and a row within it."""
    key = table[by[-1]].to_numpy()
    if len(by) > 1:
        key = table[by[0]].to_numpy() << 40 | key
    table = table.drop_columns(list(by))
    if (key[1:] >= key[:-1]).all():
        return table
    # A stable sort merges runs that are in order already, as the rows of each file mostly are.
    return table.unify_dictionaries().take(np.argsort(key, kind="stable"))
