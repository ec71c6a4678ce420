"""The one way that the models' loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk. The GIL is released, and dividing by zero does not raise.

    The disk copy is renewed when the function's own file changes, but not when a file that it calls into does.
    """
    return njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})(function)
