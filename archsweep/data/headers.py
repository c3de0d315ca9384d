"""Find a table's header row, and the requested columns in it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import median_low

import pandas as pd

from archsweep.data.cells import normalize_cell, parse_number
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError, resolve_name

MAX_HEADER_ROW = 200

type Rows = dict[int, list[str]]
"""The non-empty rows by line number, without their trailing empty cells."""


def normalize_name(name: str) -> str:
    """Return the column name `name` in a form that ignores case and the word separator."""
    return re.sub(r"[ _-]+", "_", normalize_cell(name).lstrip("# ").casefold())


def count_matches(row: list[str], columns: Sequence[str]) -> int:
    """Return how many of `columns` are named in `row`."""
    return len(set(map(normalize_name, columns)) & set(map(normalize_name, row)))


def find_header(rows: Rows, columns: Sequence[str]) -> int:
    """Return the line number of the first row in `rows` that names the most `columns`."""
    head = dict(islice(rows.items(), MAX_HEADER_ROW))
    widths = [len(row) for row in head.values()]
    table_width = median_low(widths[len(widths) // 3 :])  # titles are narrower, and come first
    return max(head, key=lambda n: (count_matches(head[n], columns), len(head[n]) >= table_width))


def build_table(rows: Rows, columns: Sequence[str], path: Path) -> pd.DataFrame:
    """Return the `rows` of `path` below the header that names `columns`, as a table of text.

    Its `attrs["index_columns"]` names the leading columns that have no name in the file.
    """
    if not rows:
        raise InputError(f"{path}: the file is empty")
    header_line = find_header(rows, columns)
    header = [normalize_cell(cell) for cell in rows[header_line]]
    titles = {number: row for number, row in rows.items() if number < header_line}
    body = {number: row for number, row in rows.items() if number > header_line}

    is_named = count_matches(header, columns) > 0
    if _is_data_row(header, list(islice(body.values(), MAX_HEADER_ROW)), is_named, bool(titles)):
        raise InputError(
            f"{path}, line {header_line}: expected column names, not data such as "
            f"{header[-1]!r:.60}. The file has no header: add a first row that names the columns"
        )
    for line_number, row in titles.items():
        if len(row) == len(header) and any(parse_number(cell.strip()) for cell in row):
            raise InputError(
                f"{path}, line {line_number}: this row looks like data, but the header is on "
                f"line {header_line}. Move the row below the header, or delete it."
            )
    for line_number, row in body.items():
        if len(row) > len(header):
            raise InputError(
                f"{path}, line {line_number}: {row[-1]!r} is beyond the header's {len(header)} "
                "columns. Name its column, or quote the cell that contains a delimiter."
            )
        row += [""] * (len(header) - len(row))

    table = pd.DataFrame(list(body.values()), list(body), range(len(header)), dtype=object)
    # Leading unnamed columns are a margin, or the row index that pandas and R write.
    names: dict[int, str] = {}
    index_columns = []
    for index, name in enumerate(header):
        if name or any(map(normalize_cell, table[index])):
            names[index] = name or f"column {index + 1}"
            if not any(header[: index + 1]):
                index_columns.append(names[index])
    table = table[list(names)].set_axis(list(names.values()), axis=1)
    table.attrs["index_columns"] = index_columns
    return table


def _is_data_row(row: list[str], body: list[list[str]], is_named: bool, has_titles: bool) -> bool:
    """Return whether the supposed header `row` looks like the rows of `body`.

    Args:
        row: The normalized cells.
        body: Some of the rows below it.
        is_named: Whether it has the name of a requested column.
        has_titles: Whether there are rows above it.
    """
    numbers = [next(iter(values.values())) for cell in row if (values := parse_number(cell))]
    if numbers == list(range(len(numbers))) and len(numbers) > 1:  # pandas' default names
        return False
    if len(numbers) == len(row):  # years or wavelengths are names, and ascend
        return not is_named or numbers != sorted(set(numbers)) or len(row) < 5
    if numbers and not is_named and (has_titles or 2 * len(numbers) > len(row)):
        return True
    recurring_count = sum(
        any(cell in map(str.strip, one[index : index + 1]) for one in body)
        for index, cell in enumerate(row)
        if cell and not parse_number(cell)
    )
    if not recurring_count or 2 * (recurring_count + len(numbers)) <= len(row):
        return False
    # `check_data_rows` reports a repeated header.
    return bool(numbers) or sum(count_matches(one, row) == len(row) for one in body) != 1


def rename_columns(table: pd.DataFrame, columns: Sequence[str], path: Path) -> pd.DataFrame:
    """Return `table` with the spelling of `columns`. Raise InputError if `path` lacks one."""
    names = [normalize_cell(name) for name in table.columns]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: two columns are named {duplicates[0]!r}")
    for column in columns:
        if column in names:
            continue
        matches = [name for name in names if normalize_name(name) == normalize_name(column)]
        if len(matches) > 1:
            raise InputError(f"{path}: {column!r} may be column {matches[0]!r} or {matches[1]!r}")
        with error_context(str(path)):
            match = matches[0] if matches else resolve_name(column, names, "column")
        names[names.index(match)] = column
    return table.set_axis(names, axis=1)
