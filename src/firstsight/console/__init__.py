"""The analyst's console: web pages and a JSON API."""
