"""Events in blocks of users."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shortlist.models.blocks.tasks import Blocks, Held, holding
from shortlist.models.events import NO_TIME, Events, count_codes, followed_by_others
from shortlist.models.kernels.hashing import below, pair_hashes

SAMPLED_TIMES = 2_000_000
"""Quantiles of time are exact up to so many events. Beyond that they come from a sample of this size."""
_MOST_KEPT, _FEWEST_ITEMS_TO_THIN = 0.8, 1000


@dataclass(frozen=True)
class EventBlocks:
    """Within a block, users are coded from 0. Items have the same codes in all of them."""

    frame: Events
    """No events, but the ids, the catalogue, the traits, and which columns there are."""
    blocks: Blocks[Events]
    """Their own ids and details are not read, so a new `frame` renames them all."""
    sizes: Sequence[int]
    """The number of events in each block, before any mask."""
    masks: Sequence[Held[np.ndarray]] | None = None

    @classmethod
    def of(cls, events: Events | Self) -> Self:
        if not isinstance(events, Events):
            return events
        return cls(events.select(np.empty(0, int)), Blocks.single(events, events.n_users), [len(events)])

    def __len__(self) -> int:
        return sum(self.sizes)

    def where(self, masks: Sequence[Held[np.ndarray]]) -> Self:
        return replace(self, masks=masks)

    def each[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> list[R]:
        """As `Blocks.each`."""
        return self.blocks.each(partial(_on_events, work, self._frame), self.blocks.spans, self._masks, *columns)

    def map[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> Blocks[R]:
        return self.blocks.like(self.each(partial(holding, work), *columns))

    def whole(self) -> Events:
        """All the events, in this process."""
        parts = list(self._here())
        if len(parts) == 1:
            return parts[0]
        columns = {key: np.concatenate([part.columns[key] for part in parts]) for key in self.frame.columns}
        item = np.concatenate([part.item for part in parts])
        users = [part.user + np.int32(span.start) for part, span in zip(parts, self.blocks.spans, strict=True)]
        return replace(self.frame, user=np.concatenate(users), item=item).with_columns(columns)

    def recoded(self, item_ids: pa.Array) -> Self:
        """As `Events.recoded`."""
        if item_ids.equals(self.frame.item_ids):
            return self
        blocks = self.map(partial(_recoded, Held(item_ids)))
        return replace(self, frame=self.frame.recoded(item_ids), blocks=blocks, masks=None)

    def chosen_first(self) -> Self:
        """If many items have no event here, they get the last codes, and so can be left out of training."""
        chosen, ids = self.map(_events_per_item).summed() > 0, self.frame.item_ids
        if not worth_leaving_out(int(np.count_nonzero(chosen)), len(ids)):
            return self
        return self.recoded(followed_by_others(ids.filter(chosen), ids))

    @cached_property
    def times(self) -> np.ndarray:
        """The times, or a sample with the first and the last. Which it takes depends on the ids and not the blocks."""
        if self.frame.time is None:
            return np.empty(0, np.int64)
        parts = self.map(partial(_sample_of_times, SAMPLED_TIMES / max(len(self), 1))).held
        samples, ends = (np.concatenate(side) for side in zip(*(part.get() for part in parts), strict=True))
        return np.append(samples, [ends.min(), ends.max()]) if len(ends) else samples

    @cached_property
    def _frame(self) -> Held[Events]:
        return Held(self.frame)

    @property
    def _masks(self) -> Sequence[Held[np.ndarray] | None]:
        return [None] * len(self.blocks) if self.masks is None else self.masks

    def _here(self) -> Iterator[Events]:
        for held, span, mask in zip(self.blocks.held, self.blocks.spans, self._masks, strict=True):
            yield _framed(self.frame, held.get(), span, mask)


def worth_leaving_out(kept: int, items: int) -> bool:
    """Whether dropping all but some of the items saves more than the copy costs."""
    return kept < _MOST_KEPT * items and items >= _FEWEST_ITEMS_TO_THIN


def bare(events: Events) -> Events:
    """A block without what its frame has."""
    nobody = pa.array([], pa.string())
    return replace(events, user_ids=nobody, item_ids=nobody, catalogue=None, traits=None)


def _framed(frame: Events, events: Events, span: slice, mask: Held[np.ndarray] | None) -> Events:
    events = replace(
        events,
        user_ids=pa.concat_arrays([frame.user_ids[span]]),  # a slice would carry all the ids wherever it went
        item_ids=frame.item_ids,
        catalogue=frame.catalogue,
        traits=None if frame.traits is None else frame.traits[span],
    )
    return events if mask is None else events.select(mask.get())


def _on_events[R](
    work: Callable[..., R], frame: Held[Events], events: Events, span: slice, mask: Held[np.ndarray] | None, *rest: Any
) -> R:
    return work(_framed(frame.get(), events, span, mask), *rest)


def _events_per_item(events: Events) -> np.ndarray:
    return count_codes(events.item, events.n_items)


def _recoded(item_ids: Held[pa.Array], events: Events) -> Events:
    return bare(replace(events, catalogue=None).recoded(item_ids.get()))


def _sample_of_times(share: float, events: Events) -> tuple[np.ndarray, np.ndarray]:
    """The sample and, unless that is all of them, the first and the last time."""
    time, ends = events.time, np.empty(0, np.int64)
    assert time is not None
    if share >= 1:
        return time, ends
    if len(dated := time[time != NO_TIME]):
        ends = np.array([dated.min(), dated.max()])
    return time[below(pair_hashes(events, 0, "times"), share)], ends
