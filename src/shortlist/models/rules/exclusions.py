"""The items that each of a block of users may not be given."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel

_PAGE_BYTES = 128


class Exclusions(NamedTuple):
    """A bit for each user and item, in pages. Users share a page until it has a bit of their own in it.

    So a user costs little more than their history, however large the catalogue.
    """

    directory: np.ndarray
    """For each user and run of items, a row of `pages`. The shared ones come first."""
    pages: np.ndarray

    @classmethod
    def for_all(cls, banned: np.ndarray, users: int) -> Self:
        """The same excluded items for every user. `banned` comes from `as_bits`."""
        pages = np.zeros((len(banned) // _PAGE_BYTES + 1, _PAGE_BYTES), np.uint8)
        pages.ravel()[: len(banned)] = banned
        return cls(np.tile(np.arange(len(pages), dtype=np.uint32), (users, 1)), pages)

    def plus(self, bounds: np.ndarray, sets: np.ndarray, starts: np.ndarray, members: np.ndarray) -> Self:
        """These exclusions and the members of `sets[bounds[user] : bounds[user + 1]]`. A -1 is ignored."""
        bounds, sets = bounds.astype(np.int64), sets.astype(np.int64)
        room = min(int((starts[sets + 1] - starts[sets])[sets >= 0].sum()), self.directory.size)
        directory, pages = self.directory.copy(), np.empty((len(self.pages) + room, _PAGE_BYTES), np.uint8)
        pages[: len(self.pages)] = self.pages
        return type(self)(directory, pages[: _add(directory, pages, len(self.pages), bounds, sets, starts, members)])

    def all_but(self, items: csr_array) -> Self:
        """These exclusions, and for each user every item that is not in their row of `items`."""
        users, shared = np.repeat(np.arange(items.shape[0]), np.diff(items.indptr)), self.directory.shape[1]
        runs, places = np.divmod(items.indices >> 3, _PAGE_BYTES)
        open_bits = ~self.pages[self.directory[users, runs], places] & (1 << (items.indices & 7)).astype(np.uint8)
        cells, own_pages = np.unique(users * shared + runs, return_inverse=True)
        pages = np.full((shared + len(cells), _PAGE_BYTES), 255, np.uint8)
        np.bitwise_and.at(pages, (shared + own_pages, places), ~open_bits)
        directory = np.tile(np.arange(shared, dtype=np.uint32), (len(self.directory), 1))
        directory.flat[cells] = shared + np.arange(len(cells))
        return type(self)(directory, pages)


def as_bits(mask: np.ndarray) -> np.ndarray:
    """Pack a mask of items into bits."""
    return np.packbits(mask, bitorder="little")


@kernel
def is_excluded(directory: np.ndarray, pages: np.ndarray, user: int, item: int) -> bool:
    byte = np.uint64(item >> 3)
    return pages[directory[user, byte // np.uint64(_PAGE_BYTES)], byte % np.uint64(_PAGE_BYTES)] >> (item & 7) & 1 > 0


@kernel
def _add(
    directory: np.ndarray,
    pages: np.ndarray,
    used: int,
    bounds: np.ndarray,
    sets: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
) -> int:
    """Set the bits in place, and return how many pages are in use."""
    for user in range(len(directory)):
        for chosen in sets[bounds[user] : bounds[user + 1]]:
            if chosen < 0:
                continue
            for at in range(starts[chosen], starts[chosen + 1]):
                item = members[at]
                if item < 0:
                    continue
                run, byte = np.uint64((item >> 3) // _PAGE_BYTES), np.uint64((item >> 3) % _PAGE_BYTES)
                if directory[user, run] < directory.shape[1]:
                    for place in range(_PAGE_BYTES):
                        pages[used, place] = pages[run, place]
                    directory[user, run], used = used, used + 1
                pages[directory[user, run], byte] |= 1 << (item & 7)
    return used
