"""Schedules trials on worker processes and stores their results."""
