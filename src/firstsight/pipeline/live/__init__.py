"""`watch`."""

from firstsight.pipeline.live.options import WatchOptions
from firstsight.pipeline.live.watcher import Watcher, watch

__all__ = ["WatchOptions", "Watcher", "watch"]
