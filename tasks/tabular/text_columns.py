"""Check and normalize the text columns of a table."""

import pandas as pd

from .cell_errors import reject_first
from .data import fold_text, list_missing_markers, strip_punctuation

NUMBER_PATTERN = "[-+\u2212]?[0-9.,' ]*[0-9][.,]?(?:[eE][-+]?[0-9]+)? ?%?"


def mask_missing_markers(column: pd.Series) -> pd.Series:
    """Return `column` with NaN for each text such as NA."""
    if column.dtype.kind in "biuf":
        return column
    return column.mask(column.isin(list_missing_markers(column.dropna().unique().tolist())))


def check_text_column(column: pd.Series, require_numeric: bool) -> None:
    """Reject a numeric `column` that a typo or a unit made text, so that it is not one-hot.

    With `require_numeric`, any text is rejected.
    """
    is_number = column.str.fullmatch(NUMBER_PATTERN)
    if require_numeric:
        reject_first(column, ~is_number, "is not a number")
    elif is_number.mean() >= 0.5:
        cause = "is not a number, unlike most cells. Correct it, or list the column in categories"
        reject_first(column, ~is_number, cause)
    is_quantity = column.str.fullmatch(f"[$€£¥]? ?{NUMBER_PATTERN}[^0-9]{{0,10}}")
    # Up to 5 values may be ordinals, such as "1st" and "2nd".
    if is_quantity.mean() >= 0.5 and column[is_quantity].nunique() > 5:
        cause = "looks like a number with a unit. Remove the unit, or list the column in categories"
        reject_first(column, is_quantity & ~is_number, cause)


def merge_letter_case(column: pd.Series, notes: list[str]) -> pd.Series:
    """Make "Yes" and "yes" one value of `column`, and add that to `notes`.

    Single letters stay distinct: they may be the classes.
    """
    first_spellings = dict[str, str]()
    spellings = {
        text: first_spellings.setdefault(fold_text(text) if len(text) > 1 else text, text)
        for text in column.dropna().unique().tolist()
    }
    if len(first_spellings) == len(spellings):
        return column
    notes.append(f"Letter case is ignored in {column.name!r}.")
    return column.map(spellings)


def check_punctuation(column: pd.Series) -> None:
    """Reject a value of `column` such as "red." beside "red", which would be another category."""
    spellings = dict[str, str]()
    for text in sorted(column.dropna().unique().tolist(), key=len):
        if (other := spellings.setdefault(strip_punctuation(text), text)).lower() != text.lower():
            cause = (
                f"differs from {other!r:.60} only in punctuation. Correct it, or list the column "
                "in categories to keep both"
            )
            reject_first(column, column.isin([text]), cause)
