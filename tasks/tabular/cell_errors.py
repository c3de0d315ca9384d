"""Report an invalid cell of a column that is indexed by its file and its line."""

import pandas as pd

from archsweep import InputError


def reject_first(column: pd.Series, is_invalid: pd.Series, cause: str) -> None:
    """Raise InputError, with `cause`, for the first cell of `column` where `is_invalid` is true."""
    if is_invalid.any():
        file, line_number = column.index[index := is_invalid.to_numpy(bool).argmax()]
        cell = f"{str(column.iloc[index])!r:.60} in column {column.name!r}"
        raise InputError(f"{file}, line {line_number}: {cell} {cause}")
