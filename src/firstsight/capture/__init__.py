"""Packets to two-way flows: frames -> decode -> fragments -> table -> columns, run by `meter`."""
