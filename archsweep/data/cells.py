"""Convert a table's cells to numeric columns or text columns."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from archsweep.utils.errors import InputError

# These mean "no value" only in a numeric column: in a text column, "none" is a valid category.
_MISSING_MARKERS = {"", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "nan", "<na>"}
_MISSING_MARKERS |= {"null", "none", "\\n", "#n/a", "#nv", "#div/0!", "#value!", "#num!"}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:inf(?:inity)?|(?=\{mark}?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)"
        rf"(?:\{mark}\d*)?(?:e[+-]?\d+| ?%)?)",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
# The minus sign and the full-width forms.
_TO_ASCII = {0x2212: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_TO_FLOAT_SYNTAX = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}
_AMBIGUOUS_NUMBER = r"^[+-]?[1-9]\d{0,2}\.\d{3}([eE]|$)"  # the point may separate thousands
_DIGIT_CODE = r"0\d+|\d{16,}"
_FORMULA_ESCAPE = re.compile(r"^'\s*(?=[=+\-@\d])")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\ufeff]")  # colour codes, zero-width characters


def normalize_cell(cell: object) -> str:
    """Return `cell` as text, without extra whitespace or the apostrophe that escapes a formula."""
    if isinstance(cell, list | tuple | np.ndarray):
        return "-".join(map(normalize_cell, cell))
    if not isinstance(cell, str):
        return "" if pd.isna(cell) else str(cell)
    text = _INVISIBLE.sub("", unicodedata.normalize("NFC", cell)).strip()
    return " ".join(_FORMULA_ESCAPE.sub("", text).split())


def format_cell(value: object) -> str:
    """Return the typed `value` as a cell. A fourth decimal makes the float 1.234 unambiguous."""
    text = normalize_cell(value)
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def parse_number(text: str) -> dict[str, float]:
    """Return the value of `text` for each decimal mark with which it is a valid number."""
    text = text.translate(_TO_ASCII)
    return {
        mark: float(text.translate(_TO_FLOAT_SYNTAX[mark]).replace("%", "e-2"))
        for mark, pattern in _NUMBER_PATTERNS.items()
        if pattern.fullmatch(text)
    }


def convert_columns(
    cells: pd.DataFrame, path: Path, default_mark: str | None, keep_codes: bool = False
) -> pd.DataFrame:
    """Convert each text column that holds only numbers to a numeric one. Empty cells become NaN.

    The value of 1,234 depends on the decimal mark. The unambiguous cells of its column determine
    the mark, then those of the table.

    Args:
        cells: The table, indexed by line number.
        path: The file, for error messages.
        default_mark: The decimal mark of an ambiguous cell that contains it, if no other cell
            determines one. Any other ambiguous cell raises InputError.
        keep_codes: Keep a column as text if a number would lose digits of a cell, such as 007.
    """
    columns, parsed_columns, table_marks = dict.fromkeys(cells), {}, set()
    for name, column in cells.items():
        if pd.api.types.is_numeric_dtype(column):
            columns[name] = column.to_numpy()
            continue
        is_code = keep_codes and column.astype("string").str.fullmatch(_DIGIT_CODE).any()
        if not is_code and (parsed := _parse_plain_numbers(column)):
            columns[name], column_marks = parsed
            table_marks |= column_marks
            continue
        codes, unique_cells = pd.factorize(column, use_na_sentinel=False)
        texts = [normalize_cell(cell) for cell in unique_cells.tolist()]
        if is_code or (candidates := _parse_numbers(texts)) is None:
            columns[name] = np.array([text or np.nan for text in texts], object)[codes]
            continue
        column_marks = {mark for values in candidates if len(values) == 1 for mark in values}
        table_marks |= column_marks
        parsed_columns[name] = codes, texts, candidates, column_marks

    for name, (codes, texts, candidates, column_marks) in parsed_columns.items():
        numbers = np.full(len(texts), np.nan)
        for index, values in enumerate(candidates):
            if len(set(values.values())) > 1:
                marks = column_marks or table_marks
                if not marks and default_mark and default_mark in texts[index]:
                    marks = {default_mark}
                if len(marks) != 1:
                    raise InputError(
                        f"{path}, line {cells.index[np.argmax(codes == index)]}: {texts[index]!r} "
                        f"in column {name!r} may be {values['.']:g} or {values[',']:g}. Write it "
                        "without a thousands separator, or with one more decimal."
                    )
                numbers[index] = values[next(iter(marks))]
            elif values:
                numbers[index] = next(iter(values.values()))
        columns[name] = _cast_integers(numbers)[codes]
    return pd.DataFrame(columns, cells.index)


def _cast_integers(numbers: np.ndarray) -> np.ndarray:
    """Return the floats `numbers` as integers, if that is exact for all."""
    is_integer = (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
    return numbers.astype(int) if is_integer else numbers


def _parse_plain_numbers(column: pd.Series) -> tuple[np.ndarray, set[str]] | None:
    """Parse `column` in bulk. Return its numbers, and the decimal mark if a cell determines it.

    Returns None if a cell is not in Python's syntax, or if the decimal point is ambiguous.
    """
    try:
        cells = pc.ascii_trim_whitespace(pa.array(column, pa.large_string(), from_pandas=True))
        is_missing = pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING_MARKERS, cells.type))
        cells = pc.if_else(is_missing, None, cells)
        numbers = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException, UnicodeError:
        return None
    decimals = cells.filter(pc.match_substring(cells, "."))
    samples = decimals[:100], decimals  # the first cells nearly always determine the mark
    if len(decimals) and all(
        pc.all(pc.match_substring_regex(one, _AMBIGUOUS_NUMBER)).as_py() for one in samples
    ):
        return None
    return _cast_integers(numbers), {"."} if len(decimals) else set()


def _parse_numbers(texts: list[str]) -> list[dict[str, float]] | None:
    """Apply `parse_number` to `texts`. Return None if one is neither a number nor missing."""
    candidates = []
    for text in texts:
        values = parse_number(text)
        if not values and text.casefold() not in _MISSING_MARKERS:
            return None
        candidates.append(values)
    return candidates


def require_numeric_column(table: pd.DataFrame, column: str, path: Path) -> pd.Series:
    """Return `column` of `table` as floats, or raise InputError naming a line of `path`."""
    if not pd.api.types.is_numeric_dtype(table[column]):
        for line_number, text in table[column].dropna().items():
            if _parse_numbers([text]) is None:
                raise InputError(
                    f"{path}, line {line_number}: {text!r} in {column!r} is not a number"
                )
    return table[column].astype(float)
