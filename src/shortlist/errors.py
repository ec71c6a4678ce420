"""The failures that Shortlist explains, as opposed to crashes."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)


class ShortlistError(Exception):
    """A failure with a message that is ready for the user. Exit status 1."""


class InputError(ShortlistError):
    """Bad input or config. The message names the cause and the fix. Exit status 2."""


class WrongColumns(InputError):
    """A file lacks a column that is needed, or has several that could be it."""


class WrongEncoding(InputError):
    """A text file is not in the encoding that it was read with."""


class Unreachable(ShortlistError, ConnectionError):
    """A shared service did not answer. It may soon, so a step that meets this is tried again."""


class JobFailed(ShortlistError):
    """Spark could not finish a job, for a reason that another try would not cure."""


def is_passing(error: BaseException) -> bool:
    """Whether this is a fault of storage or the network that may be gone at the next try. A full disk will not be."""
    return isinstance(error, OSError) and error.errno not in _LASTING


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a mistyped word to the nearest choice, or lists them all."""
    options = list(choices)
    if nearest := get_close_matches(word.lower(), options, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(options)}." if options else "There are none to choose from."
