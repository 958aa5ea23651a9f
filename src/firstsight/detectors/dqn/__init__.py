"""A double deep Q-network that calls each row benign or malicious."""
