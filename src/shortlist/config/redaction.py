"""Keeps credentials out of whatever is printed, raised or logged."""

import logging
import os
import re
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from shortlist.errors import InputError, ShortlistError

MASK = "***"
_SECRET_NAME = (
    r"secret|passw(?:or)?d|pwd|token|credential|authorization|webhook|(?:access|account|api|private)[._-]?key"
)
_OWN_VARIABLES = ("SHORTLIST_", "AWS_", "MLFLOW_", "PG", "SPARK_", "DAGSTER_")
_SHAPES = (
    re.compile(r"(\w://[^\s/:@]*:)(\S+)(?=@)"),
    re.compile(rf"((?:{_SECRET_NAME})[\w.-]{{0,40}}=)([^\s;&'\"]+)", re.IGNORECASE),
)
# Spark quotes the value that it cannot cast or parse, and that may be a customer's id.
_SPARK_VALUE = re.compile(r"(?<=The value )'.*'(?= of the type)|(?<=Text )'.*'(?= could not be parsed)")
# Masking a shorter value wherever it stands would garble ordinary words and numbers.
_MIN_LENGTH = 6
_noted: set[str] = set()


def note_secrets(settings: Mapping[str, Any]) -> None:
    """From now on, mask the credentials among these settings wherever they turn up."""
    _noted.update(_secrets_in(settings))


def redact(text: str, known: Iterable[str] | None = None) -> str:
    """Mask URLs' passwords, pairs such as `token=…`, and `known` values: by default, noted and environment ones."""
    for secret in sorted(_known() if known is None else known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    for pattern in _SHAPES:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


@contextmanager
def redacted_errors() -> Iterator[None]:
    """Replace an error that quotes a credential, itself or in a cause, with one that does not."""
    try:
        yield
    except Exception as error:
        if not _quotes_a_secret(error):
            raise
        clean = error
        if redact(str(error)) != str(error):
            message = str(error) if isinstance(error, ShortlistError) else f"{type(error).__name__}: {error}"
            clean = (InputError if isinstance(error, InputError) else ShortlistError)(redact(message))
        try:
            raise clean from Exception(redact("".join(traceback.format_exception(error))))
        finally:
            clean.__context__ = None  # a cause only hides it, and Dagster records it regardless


def _quotes_a_secret(error: BaseException) -> bool:
    chain = [error]
    for link in chain:
        chain += [other for other in (link.__cause__, link.__context__) if other is not None and other not in chain]
    return any(redact(text) != text for text in map(str, chain))


def redact_record(record: logging.LogRecord) -> bool:
    """A filter for a logger."""
    record.msg, record.args = redact(record.getMessage()), ()
    return True


@contextmanager
def redacted_log(path: Path) -> Iterator[int]:
    """A descriptor for a child process's output, which is masked and copied to a private file until the child ends."""
    path.touch(mode=0o600)
    log, (reading, writing) = path.open("w", buffering=1, encoding="utf-8"), os.pipe()

    def copy() -> None:
        with log, os.fdopen(reading, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                log.write(redact(_SPARK_VALUE.sub(MASK, line)))

    threading.Thread(target=copy, daemon=True).start()
    try:
        yield writing
    finally:
        os.close(writing)


def _known() -> set[str]:
    environment = {name: value for name, value in os.environ.copy().items() if name.startswith(_OWN_VARIABLES)}
    return _noted | set(_secrets_in(environment))


def _secrets_in(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _secrets_in(inner, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets_in(inner, name)
    elif isinstance(value, str):
        found = [match[2] for pattern in _SHAPES for match in pattern.finditer(value)]
        for secret in [*found, value] if re.search(_SECRET_NAME, name, re.IGNORECASE) else found:
            if len(secret) >= _MIN_LENGTH:
                yield from (secret, unquote(secret), quote(secret, safe=""))
