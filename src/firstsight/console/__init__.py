"""The analyst's console: pages and a JSON API over a store."""

from firstsight.console.server import serve

__all__ = ["serve"]
