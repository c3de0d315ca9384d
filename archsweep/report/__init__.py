"""Leaderboards and figures, rendered from results."""
