"""The one way that the models' loops are compiled."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk. The GIL is released, and dividing by zero does not raise."""
    # Numba renews the copy on disk only when the function's own file changes, and names the copy after the function.
    modules = frozenset(str(getattr(value, "__module__", "")) for value in function.__globals__.values())
    function.__qualname__ += f"_{_checksum(modules - {function.__module__}):08x}"
    return njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})(function)


@cache
def _checksum(modules: frozenset[str]) -> int:
    """A checksum of Shortlist's modules among these, whose code a kernel may have inlined."""
    files = [str(sys.modules[name].__file__) for name in sorted(modules) if name.startswith("shortlist.")]
    return crc32(b"".join(Path(file).read_bytes() for file in files))
