"""Text helpers that verdicts and reports share."""

from collections.abc import Sequence


def join_phrases(phrases: Sequence[str]) -> str:
    """Return one or more `phrases` as "a, b and c"."""
    *leading, last = phrases
    return f"{', '.join(leading)} and {last}" if leading else last
