"""Reject rows that may not be data: repeated headers, totals, comments and footers.

Dropping such a row could lose an observation, and reading it could add a false one.
"""

import re
from pathlib import Path

import pandas as pd

from archsweep.data.headers import normalize_name
from archsweep.utils.errors import InputError

_TOTAL = re.compile(r"((grand |sub-?)?totals?|summe|gesamt)( ?\(.*\))?:?", re.IGNORECASE)
# These are also common category names, so they count only in the last `_FOOTER_ROWS` rows.
_STATISTIC = re.compile(r"(sum|average|mean):?", re.IGNORECASE)
_FOOTER_ROWS = 3
_COMMENT = re.compile(r"# \D|```")


def check_data_rows(table: pd.DataFrame, path: Path) -> None:
    """Raise InputError, with its line number in `path`, at a row of `table` that is not data."""
    column_count = table.shape[1]
    text_columns = table.select_dtypes(["object", "string"])
    if text_columns.shape[1] == column_count:
        _check_repeated_header(table, path)
    cell_counts = table.notna().sum(axis=1)
    footer_lines = set(table.index[-_FOOTER_ROWS:])
    unlabeled = pd.Series(True, table.index)
    for _, column in text_columns.items():
        # A row's label is its first text cell. One that recurs in its column is a category.
        is_candidate = ~column.duplicated(keep=False) | column.isin(["Subtotal", "subtotal"])
        is_candidate &= unlabeled & column.notna()
        unlabeled &= column.isna()
        labels = column[is_candidate]
        for line_number, label, cell_count in zip(
            labels.index.tolist(), labels.tolist(), cell_counts[is_candidate].tolist(), strict=True
        ):
            is_statistic = line_number in footer_lines and _STATISTIC.fullmatch(label)
            # With two columns, a lone phrase above the last row is a name with a missing value.
            is_phrase = cell_count == 1 < column_count and " " in label
            is_footer = is_phrase and (column_count > 2 or line_number == table.index[-1])
            if is_statistic or _TOTAL.fullmatch(label):
                description = "a totals row"
            elif is_footer or _COMMENT.match(label):
                description = "a comment or a footer"
            else:
                continue
            raise InputError(
                f"{path}, line {line_number}: {label!r:.60} looks like {description}, not data. "
                "Delete the row, or change the cell if it is data."
            )


def _check_repeated_header(table: pd.DataFrame, path: Path) -> None:
    rows = table
    for name in table:
        key = normalize_name(name)
        matches = [cell for cell in rows[name].dropna().unique() if normalize_name(cell) == key]
        rows = rows[rows[name].isin(matches)]
    if len(rows):
        raise InputError(f"{path}, line {rows.index[0]}: the header is repeated. Delete the row.")
