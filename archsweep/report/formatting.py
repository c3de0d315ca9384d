"""Formats numbers and text for display. A missing number becomes an empty string."""

import re
from collections.abc import Callable, Iterable
from math import floor, isfinite, log10

from archsweep.report.document import Column

_DIRECTORY_PREFIX = re.compile(r"""(?<![^\s'"(=])(?:/|[A-Z]:\\)(?:[^\s'"/\\]+[/\\]+)+""")


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in uppercase, and the rest unchanged."""
    return text[:1].upper() + text[1:]


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def strip_directories(text: str) -> str:
    """Reduce each absolute path in `text` to its file name, because reports get published."""
    return _DIRECTORY_PREFIX.sub("", text)


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits, including trailing zeros."""
    if value is None or not isfinite(value):
        return ""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 2}e}"
    decimal_count = max(0, digits - 1 - floor(log10(abs(value))))
    return f"{value:,.{decimal_count}f}"


def format_score(value: float | None) -> str:
    """Return `value` with four decimals if its magnitude allows, so that columns align."""
    if value is not None and (value == 0 or 5e-4 <= abs(value) < 10):
        return f"{value:.4f}"
    return format_number(value, 4 if value and abs(value) >= 10 else 2)


def format_p_value(value: float) -> str:
    """Return `value` with three decimals or, below 0.001, two significant digits."""
    if not isfinite(value):
        return ""
    return f"{value:.3f}" if value >= 0.001 else f"{value:.2g}"


def format_integer(value: float | None) -> str:
    """Return `value` rounded, with thousands separators."""
    return f"{value:,.0f}" if value is not None and isfinite(value) else ""


def format_mean_sd(mean: float, sd: float) -> str:
    """Return "`mean` ± `sd`", or only `mean` if `sd` is missing."""
    if not isfinite(mean):
        return ""
    return " ± ".join(filter(None, (format_score(mean), format_score(sd))))


def format_interval(value: float | None, low: float | None, high: float | None) -> str:
    """Return "`value` (`low` to `high`)", or only `value` if a bound is missing."""
    if format_score(low) and format_score(high):
        return f"{format_score(value)} ({format_score(low)} to {format_score(high)})"
    return format_score(value)


def build_numeric_column[T](
    title: str, values: Iterable[T], formatter: Callable[[T], str]
) -> Column:
    """Return a right-aligned column named `title`, with `formatter` applied to `values`."""
    return Column(title, [formatter(value) for value in values], numeric=True)
