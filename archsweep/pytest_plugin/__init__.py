"""Runs studies as pytest-benchmark entries."""
