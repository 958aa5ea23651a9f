"""Learns what is normal on a network, and finds attacks that no signature knows yet."""
