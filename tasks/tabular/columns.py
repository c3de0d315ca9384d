"""Convert the columns of a table to model inputs."""

import numpy as np
import pandas as pd

from archsweep import Array, InputError, read_table

from .cell_errors import reject_first
from .data import (
    FLOAT32_MAX,
    MAX_CLASSES,
    Category,
    ReadOptions,
    TableData,
    check_size,
    sort_unique,
)
from .dates import is_date_column, parse_dates
from .roles import check_roles, read_roles
from .text_columns import (
    NUMBER_PATTERN,
    check_punctuation,
    check_text_column,
    mask_missing_markers,
    merge_letter_case,
)


def read_columns(options: ReadOptions) -> TableData:
    """Read the table and columns that `options` names, with text columns as one-hot inputs."""
    path, target, role_names = options.path, options.target, options.role_names
    required = [target, *role_names, *options.features, *options.breakdown]
    source = path if options.data is None else options.data
    names = list(dict.fromkeys([*required, *options.drop, *options.categories]))
    full_table = read_table(source, names, keep_index=True)
    excluded = {target, *role_names, *options.drop, *full_table.attrs.pop("index_columns")}
    default_features = (name for name in full_table if name not in excluded)
    features = list(dict.fromkeys(options.features or default_features))
    if not features:
        raise InputError(f"{path}: there is no column to read except the target {target!r}")
    table = _append_test_rows(full_table[list(dict.fromkeys(features + required))], options)
    for name in {target, *role_names}.difference(options.categories):
        table[name] = mask_missing_markers(table[name])

    # Check before dropping rows: a row of units has empty cells, but makes its columns text.
    undeclared = [name for name in (*features, target) if name not in options.categories]
    date_columns = [name for name in undeclared if name != target and is_date_column(table[name])]
    text_columns = [name for name in undeclared if name not in date_columns]
    text_columns = [name for name in text_columns if table[name].dtype.kind not in "biuf"]
    check_roles(full_table, features, options)
    for name in text_columns:
        check_text_column(table[name].dropna(), name == target and options.kind == "real")
    notes: list[str] = []
    table = _select_usable_rows(table, features, options, notes)
    is_test = table.index.codes[0] == 1
    check_size(path, int((~is_test).sum()), 0)

    for name in text_columns:
        table[name] = merge_letter_case(table[name], notes)
        check_punctuation(table[name])
    roles = read_roles(table, options, is_test if options.test_path else None)
    fields = {name: np.array(table[name].tolist()) for name in options.breakdown}
    dates = {}
    for name in date_columns:
        table[name], dates[name] = parse_dates(mask_missing_markers(table[name]))
        notes.append(f"{name!r} is read as days since 1970.")
    for name in (*features, target):
        if (column := table[name]).dtype.kind in "biuf":
            reject_first(column, column.astype(float).abs() > FLOAT32_MAX, "is too large")

    columns = [(name, _list_categories(table[name][~is_test], options)) for name in features]
    width = sum(len(categories) or 1 for _, categories in columns)
    check_size(path, len(table), len(table) * width)
    blocks = [_encode_column(table[name], categories, notes) for name, categories in columns]
    inputs, targets = np.hstack(blocks, dtype=np.float32), table[target].to_numpy()
    return TableData(inputs, targets, roles, columns, dates, fields=fields, notes=notes)


def _append_test_rows(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Return `table` and then the rows of any test file, indexed by file and line."""
    tables = {str(options.path): table}
    if options.test_path:
        test = read_table(options.test_path, list(table), keep_index=True)[list(table)]
        test.attrs.clear()
        tables[str(options.test_path)] = test
        for name, column in pd.concat({str(options.test_path): test}).items():
            is_text = table[name].dtype.kind not in "biuf"
            if is_text and column.dtype.kind in "biuf":
                test[name] = test[name].convert_dtypes().map(str, na_action="ignore").astype(object)
            elif not is_text and column.dtype.kind not in "biuf":
                column = mask_missing_markers(column).dropna()
                is_invalid = ~column.str.fullmatch(NUMBER_PATTERN)
                cause = f"is text, but the column is numeric in {options.path}"
                reject_first(column, is_invalid | ~is_invalid.any(), cause)
    return pd.concat(tables)


def _select_usable_rows(
    table: pd.DataFrame, features: list[str], options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    """Apply `options.missing` to the empty cells of `table`, and add the outcome to `notes`."""
    if options.missing == "impute":
        if (has_no_target := table[options.target].isna()).any():
            notes.append(f"Rows left out for an empty target: {has_no_target.sum():,}.")
        table = table[~has_no_target]
        if len(table) and (is_empty := table[features].isna().all()).any():
            raise InputError(f"{options.path}: column {is_empty.idxmax()!r} has no value. Drop it")
        notes.append(
            f"Empty cells: {table[features].isna().to_numpy().sum():,}. A number gets the median "
            "of the training split, and a missing category is a category of its own."
        )
        features = []
    is_missing = table[list(dict.fromkeys([*features, options.target, *options.role_names]))].isna()
    is_incomplete = is_missing.any(axis=1)
    if not is_incomplete.any():
        return table
    if options.missing != "drop":
        file, line_number = location = is_incomplete.idxmax()
        name = is_missing.loc[location].idxmax()
        advice = 'drop the column, or set missing = "impute" or "drop"'
        if name in (options.target, *options.role_names):
            advice = 'or set missing = "drop"'
        raise InputError(
            f"{file}, line {line_number}: column {name!r} is empty or NA. Fill it in, {advice} "
            f"(incomplete rows: {is_incomplete.sum()})"
        )
    notes.append(f"Rows left out for an empty cell: {is_incomplete.sum():,}.")
    return table[~is_incomplete]


def _list_categories(column: pd.Series, options: ReadOptions) -> list[Category]:
    """Return the categories of `column` if it is one-hot, or else an empty list."""
    is_declared = column.name in options.categories
    if column.dtype.kind in "biuf" and not is_declared:
        return []
    categories = sort_unique(np.asarray(column.dropna().unique()))
    limit = MAX_CLASSES if is_declared else min(max(len(column) // 2, 20), 1000)
    if len(categories) > limit:
        raise InputError(
            f"{options.path}: column {column.name!r} has {len(categories):,} different values, "
            f"such as {categories[0]!r:.60}, so it is neither numeric nor categorical. List it in "
            f"drop, or in categories (up to {MAX_CLASSES:,} values)"
        )
    return [*categories, None] if column.hasnans else categories


def _encode_column(column: pd.Series, categories: list[Category], notes: list[str]) -> Array:
    """Return `column` as (rows, 1) numbers, or as (rows, categories) booleans."""
    if not categories:
        return column.to_numpy()[:, None]
    codes, values = pd.factorize(column)  # the code of an empty cell is -1
    category_indices = {category: index for index, category in enumerate(categories)}
    indices = np.array([category_indices.get(one, -1) for one in (*values.tolist(), None)])[codes]
    if unseen_count := np.count_nonzero(indices < 0):
        notes.append(
            f"Test rows with a new category of {column.name!r}, encoded as zeros: {unseen_count:,}."
        )
    return indices[:, None] == np.arange(len(categories))
