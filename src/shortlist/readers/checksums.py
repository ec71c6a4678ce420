"""A checksum of rows that is the same however they are cut into batches, or shared among machines."""

import zlib
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import bytes_of

_CRC_POLYNOMIAL = 0xEDB88320
_CRC_ONE_BYTE = 1 << 23  # x^8, in CRC-32's order of bits
_ADLER_MODULUS = 65_521
_LENGTH_BYTES = 4


@dataclass(frozen=True)
class RowChecksum:
    """A checksum of the text of some rows in order. Unlike SHA's digests, those of consecutive rows can be added."""

    rows: int = 0
    size: int = 0
    crc: int = 0
    adler: int = 1
    crc_of_lengths: int = 0

    @classmethod
    def of(cls, raw: pa.Array) -> Self:
        raw = raw.cast(pa.string()).fill_null("")
        text, lengths = bytes_of(raw).data, pc.binary_length(raw).to_numpy().data
        return cls(len(raw), len(text), zlib.crc32(text), zlib.adler32(text), zlib.crc32(lengths))

    def __add__(self, later: RowChecksum) -> RowChecksum:
        return RowChecksum(
            self.rows + later.rows,
            self.size + later.size,
            _joined_crc(self.crc, later.crc, later.size),
            _joined_adler(self.adler, later.adler, later.size),
            _joined_crc(self.crc_of_lengths, later.crc_of_lengths, _LENGTH_BYTES * later.rows),
        )

    def __str__(self) -> str:
        return "-".join(f"{number:x}" for number in astuple(self))


class RunningChecksum:
    """The checksum of the rows so far, and of the first so many for each of some `counts`."""

    def __init__(self, counts: Iterable[int] = ()) -> None:
        self.total = RowChecksum()
        self.of_first: dict[int, RowChecksum] = {}
        self._counts = sorted(set(counts), reverse=True)

    def add(self, raw: pa.Array) -> None:
        while self._counts and (wanted := self._counts[-1] - self.total.rows) <= len(raw):
            self.total += RowChecksum.of(raw[:wanted])
            self.of_first[self._counts.pop()], raw = self.total, raw[wanted:]
        self.total += RowChecksum.of(raw)


# These two are zlib's crc32_combine and adler32_combine, which Python has from 3.15.
def _joined_crc(first: int, second: int, size: int) -> int:
    power = _CRC_ONE_BYTE
    while size and first:
        if size & 1:
            first = _crc_product(power, first)
        power, size = _crc_product(power, power), size >> 1
    return first ^ second


def _joined_adler(first: int, second: int, size: int) -> int:
    (high, low), (later_high, later_low) = divmod(first, 1 << 16), divmod(second, 1 << 16)
    return (high + later_high + size * (low - 1)) % _ADLER_MODULUS << 16 | (low + later_low - 1) % _ADLER_MODULUS


def _crc_product(left: int, right: int) -> int:
    """The product of two polynomials over GF(2), modulo that of CRC-32."""
    product = 0
    for place in reversed(range(32)):
        product ^= right * (left >> place & 1)
        right = right >> 1 ^ _CRC_POLYNOMIAL * (right & 1)
    return product
