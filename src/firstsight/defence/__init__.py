"""From an incident to the countermeasure that is worth its cost."""
