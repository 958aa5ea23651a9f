"""What runs on a Dask worker. All arrives packed, so that the scheduler needs no firstsight."""

import functools
import logging
import weakref
from array import array
from contextvars import ContextVar
from importlib.metadata import version
from pickle import PicklingError
from typing import Any

from distributed.protocol.pickle import dumps, loads

from firstsight.errors import FirstsightError

# Polars' hashes key the state of detection, and NumPy's generators draw every sample.
MUST_MATCH = ("firstsight", "polars", "numpy")

_notes: ContextVar[list[dict[str, Any]]] = ContextVar("notes")
_unpacked: dict[int, Any] = {}


def pack(value: Any) -> bytes:
    """A value as Dask would send it."""
    try:
        return dumps(value)  # type: ignore[no-untyped-call]
    except (TypeError, PicklingError) as error:
        raise FirstsightError(f"Dask cannot send this work to another process: {error}") from error


def unpack(packed: "bytes | memoryview | array[int]") -> Any:
    return loads(packed)  # type: ignore[no-untyped-call]


@functools.cache
def versions() -> tuple[str, ...]:
    return tuple(version(name) for name in MUST_MATCH)


def run(expected: str, call: memoryview, *shared: "array[int]") -> bytes:
    """Do one task. Its outcome is a result, a FirstsightError or None, and what it logged."""
    if " ".join(versions()) != expected:  # a worker may join after the client has checked
        raise ImportError(f"{', '.join(MUST_MATCH)} are {', '.join(versions())}")
    _listen()
    notes: list[dict[str, Any]] = []
    token = _notes.set(notes)
    try:
        function, item = unpack(call)
        return pack((function(item, *map(_once, shared)), None, notes))
    except FirstsightError as error:
        return pack((None, error, notes))
    finally:
        _notes.reset(token)


def _once(packed: "array[int]") -> Any:
    """Unpack a shared value, and keep it for as long as Dask keeps its bytes."""
    key = id(packed)
    if key not in _unpacked:
        _unpacked.setdefault(key, unpack(packed))
        weakref.finalize(packed, _unpacked.pop, key, None)
    return _unpacked[key]


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _notes.get([]).append(
            vars(record) | {"msg": record.getMessage(), "args": (), "exc_info": None}
        )


_COLLECTOR = _Collector()


@functools.cache
def _listen() -> None:
    logger = logging.getLogger("firstsight")
    logger.addHandler(_COLLECTOR)
    logger.setLevel(logging.INFO)
