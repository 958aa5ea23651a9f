"""Files, folders, pipes and data frames, read as flows or as a plain table."""

from collections.abc import Sequence

from firstsight.read import source
from firstsight.read.options import ReadOptions, opening
from firstsight.read.source import Input, Source

__all__ = ["Input", "ReadOptions", "Source", "open_inputs"]


def open_inputs(inputs: Input | Sequence[Input], options: ReadOptions | None = None) -> Source:
    """Tell what each input holds, from its first bytes. Nothing more is read until it is asked."""
    token = opening.set(options or ReadOptions())
    try:
        return source.open_inputs(inputs, opening.get())
    finally:
        opening.reset(token)
