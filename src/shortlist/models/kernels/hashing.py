"""Chance that depends on the seed and the data's content, never on the order of rows or codes."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa

from shortlist.models.events import Events
from shortlist.models.kernels.compiled import kernel


def id_hashes(ids: pa.Array, seed: int, purpose: str) -> np.ndarray:
    """A uint64 for each id, from its text. Draws for different purposes are independent."""
    text = ids.cast(pa.large_string())
    if not len(text):
        return np.empty(0, np.uint64)
    _, offsets, characters = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    salt = np.frombuffer(blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest(), "<u8")[0]
    return _hash_texts(bounds, np.frombuffer(characters or b"", np.uint8), salt)


def pair_hashes(events: Events, seed: int, purpose: str) -> np.ndarray:
    """A uint64 for each event, shared by the events of one user and item."""
    users = id_hashes(events.user_ids, seed, f"{purpose}/user")
    items = id_hashes(events.item_ids, seed, f"{purpose}/item")
    return _hash_pairs(events.user, events.item, users, items)


def event_hashes(events: Events, seed: int, purpose: str) -> np.ndarray:
    """A uint64 for each event, shared only by events that are the same in every column."""
    hashes = pair_hashes(events, seed, purpose)
    for column in (events.time, events.rating, events.amount):
        if column is not None:
            _stir_in(hashes, column.view(f"u{column.itemsize}"))
    return hashes


def below(hashes: np.ndarray, share: float) -> np.ndarray:
    """A mask in which each hash has the chance `share`."""
    return hashes < np.uint64(min(int(share * 2**64), 2**64 - 1))


@kernel
def scramble(bits: np.ndarray) -> None:
    """Replace each uint64 with a hash of it."""
    for at in range(len(bits)):
        bits[at] = _mix(_mix(bits[at]))


@kernel
def _mix(bits: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64: every input bit reaches every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _hash_texts(bounds: np.ndarray, characters: np.ndarray, salt: np.uint64) -> np.ndarray:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(hashes)):
        bits = salt
        for at in range(bounds[row], bounds[row + 1]):
            bits = _mix(bits + np.uint64(characters[at]))
        hashes[row] = bits
    return hashes


@kernel
def _hash_pairs(user: np.ndarray, item: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(user), np.uint64)
    for at in range(len(user)):
        hashes[at] = _mix(users[user[at]] + items[item[at]])
    return hashes


@kernel
def _stir_in(hashes: np.ndarray, column: np.ndarray) -> None:
    for at in range(len(hashes)):
        hashes[at] = _mix(hashes[at] + np.uint64(column[at]))
