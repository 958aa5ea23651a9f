"""Compiling a loop with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F, **more: Any) -> F:
    """Compile on first use, and keep the result on disk if any cache folder can be written."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"} | more
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(**options)(function))
