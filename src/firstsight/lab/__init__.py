"""The lab: protocols, statistics, tuning and reports."""
