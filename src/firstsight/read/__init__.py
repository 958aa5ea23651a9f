"""Files, folders, pipes and data frames, read as flows or as a plain table."""

from firstsight.read.options import ReadOptions
from firstsight.read.source import Input, Source, listed, open_inputs

__all__ = ["Input", "ReadOptions", "Source", "listed", "open_inputs"]
