"""Compiling a loop with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """Numba's own stops the program when its folder is full."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError:
            with suppress(OSError):  # the index is saved first, and may now name older code
                self.flush()  # type: ignore[no-untyped-call]


def compiled(function: F, **more: Any) -> F:
    """Compile on first use, and keep the result on disk if any cache folder can be written."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"} | more
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # there is no such folder
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(F, dispatcher)
