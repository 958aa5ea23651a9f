"""From flows and tables to the numbers that detectors see."""
