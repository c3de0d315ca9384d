"""Reads columns that a DataFrame may lack, because of its task or because all trials failed."""

import pandas as pd


def get_floats(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return `column` of `rows` as floats, with NaN for missing values."""
    return rows[column].astype(float) if column in rows else pd.Series(float("nan"), rows.index)


def get_strings(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return `column` of `rows` as strings, with an empty string for missing values."""
    if column not in rows:
        return pd.Series("", rows.index)
    return rows[column].astype(object).where(rows[column].notna(), "").astype(str)


def list_distinct_strings(rows: pd.DataFrame, column: str) -> list[str]:
    """Return the distinct non-empty strings in `column` of `rows`."""
    return [text for text in get_strings(rows, column).unique() if text]
