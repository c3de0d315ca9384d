"""The text of an axis value, by which groups are named and selectors are matched."""


def format_axis_value(value: object) -> str:
    """Return `value` as text, with 3.0 as "3": a column with NaN stores integers as floats."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)
