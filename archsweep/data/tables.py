"""Read a table with a header row from CSV, TSV, xlsx, Parquet, JSON Lines or a DataFrame."""

import csv
import io
import re
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from archsweep.data import headers
from archsweep.data.cells import convert_columns, format_cell
from archsweep.data.json_records import read_json_records
from archsweep.data.row_checks import check_data_rows
from archsweep.utils.errors import InputError
from archsweep.utils.text import MAX_BYTES, read_bytes, read_text

MAX_CELLS = 50_000_000
_MAX_UNCOMPRESSED_BYTES = 5 * MAX_BYTES
# In order of preference: a column name is more likely to contain a comma than a tab or semicolon.
_DELIMITERS = "\t;,|"


def read_table(
    path: Path | pd.DataFrame,
    columns: Sequence[str] = (),
    *,
    keep_index: bool = False,
    keep_codes: bool = False,
) -> pd.DataFrame:
    """Read a table, indexed by line number. Empty cells are NaN.

    A column is numeric if all its cells are. Titles above the header and empty rows are skipped;
    any other row is data, or raises InputError.

    Args:
        path: The file. Its suffix selects the format, and the default is delimited text. A
            DataFrame gets the same conversions, and error messages call it `data`.
        columns: Required columns. They match in any letter case, and keep this spelling.
        keep_index: Keep the row index that pandas and R write as columns, and list their names in
            `attrs["index_columns"]`.
        keep_codes: Keep a column as text if a number would lose digits of a cell, such as 007.
    """
    frame, path = (path, Path("data")) if isinstance(path, pd.DataFrame) else (None, Path(path))
    default_mark: str | None = "."
    match path.suffix.lower():
        case _ if frame is not None:
            table = _convert_frame(frame, path)
        case ".parquet" | ".pq":
            table = _read_parquet(path)
        case ".jsonl" | ".ndjson" | ".json":
            table = _read_json(path)
        case ".xlsx" | ".xlsm":
            table = headers.build_table(_read_workbook(path, columns), columns, path)
        case ".xls" | ".xlsb" | ".ods":
            raise InputError(f"{path}: {path.suffix} is not supported. Save it as .xlsx or CSV.")
        case _:
            text = read_text(path)
            delimiter = _sniff_delimiter(text, columns)
            default_mark = None if delimiter == ";" else "."
            table = _read_clean_csv(text, delimiter, columns, path)
            if table is None:
                rows = _collect_rows(_parse_csv(text, delimiter, path), path)
                table = headers.build_table(rows, columns, path)
    is_index = table.columns.isin(table.attrs.pop("index_columns", ()))
    if not keep_index:
        table = table.loc[:, ~is_index]
    if table.empty:
        raise InputError(f"{path}: the table has no rows")
    table = headers.rename_columns(table, columns, path)
    table = convert_columns(table, path, default_mark, keep_codes)
    check_data_rows(table, path)
    if keep_index:
        table.attrs["index_columns"] = list(table.columns[is_index])
    return table


def _check_cell_count(cell_count: int, path: Path) -> None:
    if cell_count > MAX_CELLS:
        raise InputError(f"{path}: the table has more than the limit of {MAX_CELLS:,} cells")


def _collect_rows(numbered_rows: Iterable[tuple[int, list[str]]], path: Path) -> headers.Rows:
    rows, width = {}, 1
    for line_number, row in numbered_rows:
        while row and not row[-1].strip():
            row.pop()
        if row:
            rows[line_number] = list(map(sys.intern, row))  # most cells of a large table recur
            width = max(width, len(row))
        _check_cell_count(line_number * width, path)
    return rows


def _sniff_delimiter(text: str, columns: Sequence[str]) -> str:
    """Sniff only the header line, because titles and decimal commas mislead `csv.Sniffer`."""
    head = text[:2_000_000].split("\n")
    lines = [line for line in head if line.strip(_DELIMITERS + " ")][: headers.MAX_HEADER_ROW]
    if not lines:
        return ","
    rows = {
        index: re.split(f"[{_DELIMITERS}]", line.replace('"', "").rstrip(_DELIMITERS))
        for index, line in enumerate(lines)
    }
    header_line = lines[headers.find_header(rows, columns)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(header_line[:2000], _DELIMITERS).delimiter
    except csv.Error:  # the table has one column
        return ","


def _parse_csv(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    # Without `strict`, an unclosed quote would merge the following rows into one cell.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for row in reader:
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line_number}: a quote is never closed, text follows a closing quote, "
            f"or a cell is too long ({error})"
        ) from None


def _read_clean_csv(
    text: str, delimiter: str, columns: Sequence[str], path: Path
) -> pd.DataFrame | None:
    """Read `text` in bulk if each line below the first is one complete row. Else return None."""
    text = text.rstrip("\n")
    head_count = headers.MAX_HEADER_ROW + 1
    head_lines = text[:20_000_000].split("\n", head_count)
    if len(head_lines) <= head_count:
        return None
    content, separator = pa.array([text], pa.large_string()), f"\\x{ord(delimiter):02x}"
    cell = f'("([^"\\n]|"")*"|[^"\\n{separator}]*)'
    has_invalid_quotes = '"' in text and not _contains(
        content, f"^{cell}([\\n{separator}]{cell})*$"
    )
    if has_invalid_quotes or _contains(content, f'(^|\\n)[\\s\\pZ"{separator}]*(\\n|$)'):
        return None
    rows = _collect_rows(_parse_csv("\n".join(head_lines[:-1]), delimiter, path), path)
    if headers.find_header(rows, columns) != 1:
        return None
    head = headers.build_table(rows, columns, path)
    names = list(map(str, range(head.shape[1])))
    if len(names) != len(rows[1]):
        return None
    _check_cell_count((text.count("\n") + 1) * len(names), path)
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(content[0].as_buffer()),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=1),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    table = cells.to_pandas(types_mapper=pd.ArrowDtype).set_axis(head.columns, axis=1)
    table.index, table.attrs = range(2, len(table) + 2), head.attrs
    return table


def _contains(content: pa.Array, pattern: str) -> bool:
    """Return whether the one text in `content` matches `pattern`, in linear time."""
    return pc.match_substring_regex(content, pattern)[0].as_py()


def _read_workbook(path: Path, columns: Sequence[str]) -> headers.Rows:
    """Return the rows of the visible sheet whose header names the most `columns`."""
    from openpyxl import load_workbook

    file, sheets = io.BytesIO(read_bytes(path)), {}
    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).filelist) > _MAX_UNCOMPRESSED_BYTES:
            limit = _MAX_UNCOMPRESSED_BYTES // 10**6
            raise InputError(f"{path}: the uncompressed size exceeds the limit of {limit} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles that openpyxl ignores
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs write a wrong size
                    cells = (list(map(format_cell, row)) for row in sheet.values)
                    if rows := _collect_rows(enumerate(cells, 1), path):
                        sheets[sheet.title] = rows
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates any error of its zip and XML readers
        raise InputError(f"{path}: not a readable, unencrypted .xlsx workbook: {error}") from None

    ranks = {}
    for title, rows in sheets.items():
        header = rows[headers.find_header(rows, columns)]
        ranks[title] = headers.count_matches(header, columns), len(header) > 1
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and columns and ranks[best[0]][0] == len(set(columns)):
        raise InputError(
            f"{path}: sheets {best[0]!r} and {best[1]!r} both have the columns {list(columns)}. "
            "Keep only one."
        )
    return max((sheets[title] for title in best), key=len, default={})


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(io.BytesIO(read_bytes(path)))
        _check_cell_count(file.metadata.num_rows * file.metadata.num_columns, path)
        table = file.read().to_pandas(ignore_metadata=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file: {error}") from None
    if index_names := [name for name in table if name.startswith("__index_level_")]:
        table = table.set_index(index_names).rename_axis([None] * len(index_names))
    return _convert_frame(table, path)


def _convert_frame(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the index and columns of `frame` as NumPy numbers or text cells, by row from 1."""
    _check_cell_count(frame.size, path)
    if frame.columns.nlevels > 1:
        raise InputError(f"{path}: the columns have {frame.columns.nlevels} levels. Flatten them")
    index_columns = [
        (f"column {level + 1}" if name is None else str(name), frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name not in frame.columns
        and (name is not None or frame.index.get_level_values(level).dtype.kind not in "iu")
    ]
    names, arrays = [], {}
    for index, (name, column) in enumerate([*index_columns, *frame.items()]):
        names.append(str(name))
        if (values := column.to_numpy()).dtype.kind == "M":
            values = column.astype(str).where(column.notna(), "").to_numpy()
        elif values.dtype.kind not in "biuf" and pd.api.types.infer_dtype(values) != "string":
            values = pd.array(list(map(format_cell, column)), object)
        arrays[index] = values
    table = pd.DataFrame(arrays, range(1, len(frame) + 1)).set_axis(names, axis=1)
    table.attrs["index_columns"] = names[: len(index_columns)]
    return table


def _read_json(path: Path) -> pd.DataFrame:
    """Read one row a record. Keys that differ in case between records are one column."""
    rows, names = {}, dict[str, str]()
    for line_number, record in read_json_records(path):
        keys = [headers.normalize_name(key) for key in record]
        if len(set(keys)) < len(keys):
            keys = list(record)
        rows[line_number] = {
            names.setdefault(key, name): format_cell(value)
            for key, (name, value) in zip(keys, record.items(), strict=True)
        }
        _check_cell_count(len(rows) * len(names), path)
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
