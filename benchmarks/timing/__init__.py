"""The parts of `speed.py`: inputs, peers, cases and the stopwatch."""
