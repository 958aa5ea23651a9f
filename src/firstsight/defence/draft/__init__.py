"""A first network model, drafted from flows and scans for a person to review."""
