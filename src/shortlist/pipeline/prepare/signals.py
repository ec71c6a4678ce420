"""What a refresh must know of the signals: whether they mean what they did in training, and which items have any."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from shortlist.models import storage
from shortlist.models.buckets import Backend
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.pipeline.prepare.changes import EventChanges


def has_other_roles(saved: Path, since_training: EventChanges) -> bool:
    """Whether `[events]` gives the types other roles than they had for a saved model."""
    return bool(types := since_training.now.types) and storage.load(saved, "data", "types") != types


def signalled_items(saved: Path, since_training: EventChanges, backend: Backend, item_ids: pa.Array) -> np.ndarray:
    """A mask of the items that have a positive signal today. `item_ids` begin with the saved model's."""
    if "signals" not in since_training.now.types.values():
        return np.zeros(len(item_ids), bool)
    users, trained = since_training.difference(backend, _interest, item_ids), storage.load(saved, "data", "interest")
    users[: len(trained)] += trained
    return users > 0


def _interest(events: Events) -> np.ndarray:
    return Dataset.from_events(events).interest
