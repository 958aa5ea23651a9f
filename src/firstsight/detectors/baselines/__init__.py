"""The classifiers that the papers compare themselves with."""
