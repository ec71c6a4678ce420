"""A text file as blocks of whole lines in UTF-8."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import webencodings

from shortlist.config.source import codec_named
from shortlist.errors import InputError, WrongEncoding
from shortlist.readers import limits
from shortlist.readers.formats.packing import ByteSource
from shortlist.readers.table import CannotSplit

BLOCK_BYTES = 4 * limits.MB
_SAMPLE_BYTES = 256 * 1024
# In these, the byte of a line feed is never a part of another character, and no state passes from line to line.
_CUT_AT_ANY_LINE = re.compile(r"utf-8|ascii|iso8859-\d+|cp125\d")


class Text:
    """A file in UTF-8, or in the encoding that its byte-order mark or the setting states.

    Lines end in a line feed, whatever they ended in. `start` serves only to tell the format, so it is never refused.
    """

    def __init__(self, source: ByteSource, encoding: str | None, section: str) -> None:
        self.name, self._source, self._section = source.name, source, section
        name = encoding or "UTF-8"
        pieces, self._encoding = webencodings.iter_decode(
            source.pieces(_SAMPLE_BYTES), webencodings.Encoding(name, codec_named(name)), "replace"
        )
        self.start = next(pieces, "").lstrip("\ufeff")

    def split(self, size: int) -> list[TextRange]:
        """The text in ranges of about so many bytes. There are none if it is packed, or its encoding cannot be cut."""
        if self._source.unpacker or not _CUT_AT_ANY_LINE.fullmatch(encoding := self._encoding.codec_info.name):
            return []
        total = self._source.path.stat().st_size
        count = -(-total // size)
        cuts = pairwise(total * number // count for number in range(count + 1))
        return [TextRange(self._source, encoding, self._section, start, end, end == total) for start, end in cuts]

    def sample(self) -> str:
        """The first lines."""
        return next(self.blocks(_SAMPLE_BYTES), b"").decode()

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        rest = b""
        for piece, following in pairwise(chain(filter(None, self._pieces(size or BLOCK_BYTES)), [b""])):
            if not following and not piece.endswith(b"\n"):
                piece += b"\n"
            if end := piece.rfind(b"\n") + 1:
                yield rest + memoryview(piece)[:end]
            rest = piece[end:] if end else rest + piece
            if len(rest) > limits.LINE_BYTES:
                raise self.too_long()

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Blocks as lists of lines, each with the number of its first."""
        number = 1
        for block in self.blocks():
            lines = block.decode().split("\n")[:-1]
            if max(map(len, lines)) > limits.LINE_BYTES:
                raise self.too_long()
            yield number, lines
            number += len(lines)

    def whole(self, limit: int) -> str | None:
        """All of the text, however long its lines; None if it is over the limit."""
        data = bytearray()
        for piece in self._pieces(BLOCK_BYTES):
            data += piece
            if len(data) > limit:
                return None
        return data.decode()

    def too_long(self) -> InputError:
        return InputError(
            f"{self.name}: a line is over the limit of {limits.LINE_BYTES // limits.MB} MB. "
            "Export it with one row on each line."
        )

    def wrong_encoding(self, line: int) -> WrongEncoding:
        return WrongEncoding(
            f"{self.name}, line {line}: it is not {self._encoding.name} text. Save the file as UTF-8, or name its "
            f"encoding with --encoding ({self._section}.encoding in shortlist.toml). Excel's plain CSV is cp1252 in "
            "Western Europe and the Americas."
        )

    def _pieces(self, size: int) -> Iterator[bytes]:
        newlines, line = io.IncrementalNewlineDecoder(None, translate=True), 1
        try:
            texts, _ = webencodings.iter_decode(self._checked_bytes(size), self._encoding, "strict")
            for text in chain(texts, [""]):
                # Files that were joined end to end have byte-order marks in the middle.
                unmarked = text.replace("\ufeff", "") if "\ufeff" in text else text
                piece = newlines.decode(unmarked, final=not text).encode()
                line += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
                yield piece
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(self._encoding.codec_info.name, "replace")
            raise self.wrong_encoding(line + newlines.decode(before, final=True).count("\n")) from None

    def _checked_bytes(self, size: int) -> Iterator[bytes]:
        """Refuse UTF-8 under another name, since an encoding such as cp1252 takes any bytes and garbles them."""
        pieces = self._source.pieces(size)
        for piece in () if self._encoding.codec_info.name.startswith("utf") else pieces:
            if not piece.isascii() and _is_mostly_utf_8(piece):
                raise WrongEncoding(
                    f"{self.name}: it has UTF-8 text, which {self._encoding.name} would garble. Load it apart from "
                    f"other files with --encoding utf-8 ({self._section}.encoding in shortlist.toml), or save it as "
                    "UTF-8 with a byte-order mark (in Excel, CSV UTF-8). If a line is then refused, correct that line."
                )
            yield piece
            if not piece.isascii():
                break
        yield from pieces


def _is_mostly_utf_8(data: bytes) -> bool:
    """Whether most of the bytes beyond ASCII are UTF-8. Up to half of those of Chinese or Korean are so by chance."""
    beyond_ascii = np.count_nonzero(np.frombuffer(data, np.uint8) > 127)
    stray = len(data) - len(data.decode(errors="ignore").encode())
    return bool(stray < beyond_ascii / 4)


@dataclass(frozen=True)
class TextRange:
    """The lines of a file that start after the byte `start`, and not after `end`. The first range has line 1 too."""

    source: ByteSource
    encoding: str
    section: str
    start: int
    end: int
    is_last: bool

    def open(self) -> Text:
        """The range's text. A later one begins with a line feed, so that nothing passes for a byte-order mark."""
        start = self._line_end(self.start) - 1 if self.start else 0
        end = self.end if self.is_last else self._line_end(self.end)
        return Text(replace(self.source, span=(start, end)), self.encoding, self.section)

    def _line_end(self, position: int) -> int:
        with self.source.open() as file:
            file.seek(position)
            if not (line := file.readline(limits.LINE_BYTES)).endswith(b"\n"):
                raise CannotSplit  # its lines may end in carriage returns alone
            return position + len(line)
