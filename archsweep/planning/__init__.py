"""Reads and validates a study, and expands it into trials."""
