"""Synthetic attack vectors, and the simulated network of the demo."""
