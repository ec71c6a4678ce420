"""A text file as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError
from shortlist.readers import limits
from shortlist.readers.formats.packing import Source

BLOCK_BYTES = 4 * limits.MB
_SAMPLE_BYTES = 256 * 1024
# What other scripts look like in Windows-1252: words with no plain letter, and symbols inside words.
_NOT_WESTERN = re.compile(r"[¡-ÿ]{3}|[²-¾÷ÿ][¡-ÿ]|\ufffd|[£¥¯³¹¾][a-zà-ÿ]|[a-z][¿ŽŸ]")


def _mark_unreadable(error: UnicodeError) -> tuple[str, int]:
    """An unreadable byte becomes NUL and its code. No real text has NUL, so it marks the line as bad."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(f"\0x{byte:02x}" for byte in error.object[error.start : error.end]), error.end


_MARK = "shortlist-mark-unreadable"
codecs.register_error(_MARK, _mark_unreadable)


class Text:
    """Lines end in a line feed, whatever they ended in. `start` is enough to tell the format by."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.name, self._source, self._given = source.name, source, encoding
        self._encoding: str | None = None
        start = next(self._pieces(_SAMPLE_BYTES), b"")
        self.start = start.decode("utf-8-sig", "replace")

    def sample(self) -> str:
        """The first lines."""
        return next(self.blocks(_SAMPLE_BYTES), b"").decode()

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        rest = b""
        for piece in self._pieces(size or BLOCK_BYTES):
            data = rest + piece
            # A carriage return at the very end may be half of a pair.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            rest = data[end:]
            if len(rest) > limits.LINE_BYTES:
                raise self.too_long()
            if end:
                yield self._as_utf8(data[:end])
        if rest:
            yield self._as_utf8(rest + b"\n")

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Blocks as lists of lines, each with the number of its first."""
        number = 1
        for block in self.blocks():
            lines = block.decode().split("\n")[:-1]
            if max(map(len, lines)) > limits.LINE_BYTES:
                raise self.too_long()
            yield number, lines
            number += len(lines)

    def too_long(self) -> InputError:
        return InputError(
            f"{self.name}: a line is over the limit of {limits.LINE_BYTES // limits.MB} MB. "
            "Export it with one row on each line."
        )

    def whole(self, limit: int) -> str | None:
        """All of the text, however long its lines; None if it is over the limit."""
        data = bytearray()
        for piece in self._pieces(BLOCK_BYTES):
            data += piece
            if len(data) > limit:
                return None
        return self._as_utf8(bytes(data)).decode()

    def _pieces(self, size: int) -> Iterator[bytes]:
        """UTF-16 is recoded first, as its line ends are not single bytes."""
        start, pieces = self._source.start(), self._source.pieces(size)
        wide = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None
        if not wide and self._given and b"\0" in start and b"\0" in "a".encode(self._given):
            wide = "utf-16-le" if codecs.lookup(self._given).name == "utf-16" else self._given
        if not wide:
            return pieces
        self._encoding = "utf-8"
        return (text.encode() for text in codecs.iterdecode(pieces, wide, _MARK))

    def _as_utf8(self, data: bytes) -> bytes:
        if not data.isascii():
            self._encoding = self._encoding or _encoding_of(data, self._given)
            if self._encoding != "utf-8" or not _is_clean_utf8(data):
                data = data.replace(codecs.BOM_UTF8, b"").decode(self._encoding, _MARK).encode()
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _is_clean_utf8(data: bytes) -> bool:
    """Arrow checks it several times faster than Python would decode it."""
    try:
        cut(data, np.array([0, len(data)], np.int32)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return codecs.BOM_UTF8[:1] not in data or codecs.BOM_UTF8 not in data


def _encoding_of(data: bytes, given: str | None) -> str:
    """UTF-8 proves itself, even with a few damaged bytes. Other text is in the given encoding, or else Windows-1252.

    If it makes no sense in that, it stays UTF-8, so that its rows are set aside as unreadable and not misread.
    """
    lines = re.findall(rb"(?m)^[\x00-\x09\x0b-\x7f]*+[^\n]+", data)[:5000]
    text = b"".join(lines).decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - damaged
    if given and b"\0" not in "a".encode(given):
        return "utf-8" if sound >= 10 * damaged else given
    foreign = sum(bool(_NOT_WESTERN.search(line.decode("cp1252", "replace"))) for line in lines)
    return "utf-8" if sound >= damaged or foreign > len(lines) / 5 else "cp1252"


def line_offsets(block: bytes) -> np.ndarray:
    """Where each line starts, and where the last one ends."""
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1]).astype(np.int32)


def cut(block: bytes, offsets: np.ndarray) -> pa.Array:
    """The text between the offsets, uncopied."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
