"""The neural detectors, and the one loop that trains them."""
