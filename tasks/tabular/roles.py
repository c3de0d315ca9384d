"""Read the columns that constrain a split, and reject identifiers and dates that have no role."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from archsweep import Array, InputError, RowRoles

from .data import ReadOptions
from .dates import is_date_column, parse_dates

_ENTITY = (
    "patient|subject|subj|participant|person|individual|respondent|user|customer|client|account|"
    "member|student|employee|speaker|author|writer|player|household|family|animal|donor|session"
)
# These match a name in snake case.
_ENTITY_NAME = re.compile(
    rf"(.*_)?({_ENTITY})(_?(id|no|nr|nbr|num|number|code|key|name))?|[psu]?id|mrn|ssn"
)
_ID_NAME = re.compile(r"(.*_)?(id|uuid|guid|identifier)(_(no|nr|num|number|\d+))?|id_.*")
_CATEGORY_NAME = re.compile(r"(.*_)?(category|cat|type|class|kind|status|level|code)_id")
_COUNTER_NAME = re.compile(r"unnamed_\d+|index|idx|row(_?(id|no|nr|num|number))?|serial.*|key")
_DATE_NAME = re.compile(r"(.*_)?(date|datetime|timestamp|datum)(_time)?|date_.*")
_PERIOD_NAME = re.compile(r"(.*_)?(time|ts|at|year|quarter|month|week|day|period)(_(no|number))?")
_CODE = r"\S*(?:[A-Za-z]\S*\d|\d\S*[A-Za-z])\S*|[A-Za-z]+ #?\d+|\d+(?:-\d+){2,}"


def read_roles(table: pd.DataFrame, options: ReadOptions, is_test: Array | None) -> RowRoles:
    """Return the groups and times that `options` names in `table`, with the test rows `is_test`."""
    groups = times = None
    if options.group is not None:
        groups = pd.factorize(table[options.group])[0]
    if options.time is not None:
        column = table[options.time]
        times = (column if column.dtype.kind in "biuf" else parse_dates(column)[0]).to_numpy()
    return RowRoles(groups, times, is_test)


def check_roles(table: pd.DataFrame, features: Sequence[str], options: ReadOptions) -> None:
    """Raise InputError for a column of `table` that would leak the target into the test split.

    Args:
        table: All columns, also the unused ones, without the rows of a test file.
        features: The columns that the model receives.
        options: The settings, which may give the columns a role.
    """
    needs_role = not (options.independent or options.role_names)
    columns = {name: table[name] for name in table if name != options.target}
    for name, column in columns.items() if needs_role else ():
        if _is_date(column.dropna()):
            setting, cause = "time", "a date, and a random split would train on the future"
        elif _is_repeated_id(table, name, options.target):
            setting = "group"
            cause = (
                f"a repeated ID ({column.nunique():,} values in {len(column):,} rows), and a "
                "random split would test on IDs that it trains on"
            )
        else:
            continue
        raise InputError(
            f"{options.path}: column {name!r} looks like {cause}. Add {setting} = "
            f"{_format_toml(name)} to the task, or independent = true if the rows are independent"
        )
    for name in () if options.features else features:
        if _is_row_id(columns[name].dropna()):
            raise InputError(
                f"{options.path}: column {name!r} looks like a row counter or a unique identifier, "
                f"from which a model would learn the order of the rows. Add drop = "
                f"{_format_toml([*options.drop, name])} to the task, or list it in features"
            )


def _format_toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _has_name(column: pd.Series, *patterns: re.Pattern[str]) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", column.name)
    return any(pattern.fullmatch("_".join(words).lower()) for pattern in patterns)


def _has_integers(column: pd.Series) -> bool:
    values = column.to_numpy() if column.dtype.kind in "iuf" else np.array([0.5])
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def _is_sorted(column: pd.Series) -> bool:
    return column.is_monotonic_increasing or column.is_monotonic_decreasing


def _is_date(column: pd.Series) -> bool:
    if is_date_column(column):
        return column.nunique() > 1
    if _has_name(column, _DATE_NAME):
        return column.nunique() > 2
    if column.dtype.kind not in "iuf" or column.empty:
        return False
    minimum, maximum = float(column.min()), float(column.max())
    if minimum >= 1900_01_01 and maximum <= 2100_01_01 and _has_integers(column):
        is_valid = (column // 100 % 100).between(1, 12) & (column % 100).between(1, 31)
        return is_valid.all() and minimum < maximum
    is_unix_time = any(minimum >= 8e8 * unit and maximum <= 2.2e9 * unit for unit in (1, 1000))
    # A year or a time may be an ordinary feature, so one property alone is not enough.
    evidence_count = is_unix_time + _has_name(column, _PERIOD_NAME) + _is_sorted(column)
    return evidence_count >= 2 and column.nunique() >= 5


def _is_row_id(column: pd.Series) -> bool:
    if len(column) < 10 or not _has_integers(column) or not column.is_unique:
        return False
    if _has_name(column, _ENTITY_NAME, _ID_NAME, _COUNTER_NAME):
        return True
    # Measurements that are this dense would repeat.
    gaps = np.diff(np.sort(column.to_numpy(float)))
    return gaps.min() == gaps.max() or (len(column) >= 30 and gaps.mean() <= 2)


def _is_repeated_id(table: pd.DataFrame, name: str, target: str) -> bool:
    column = table[name].dropna()
    is_text = column.dtype.kind not in "biuf"
    if not (is_text or _has_integers(column)) or (value_count := column.nunique()) == len(column):
        return False
    if _has_name(column, _ENTITY_NAME):
        return value_count >= 5
    if _has_name(column, _CATEGORY_NAME):
        return False
    if _has_name(column, _ID_NAME):
        return value_count > 10
    # Unlike a category, an ID has many values with few rows each.
    if not max(20, min(len(column) ** 0.5, 100)) <= value_count <= len(column) / 1.5:
        return False
    rows = table.loc[table[name].notna().to_numpy()]
    has_evidence = _has_id_values(rows, name, target)
    # Equal rows stay in one split without a group.
    return has_evidence and _has_id_values(rows.drop_duplicates(), name, target)


def _has_id_values(rows: pd.DataFrame, name: str, target: str) -> bool:
    """Return whether the column `name` of `rows` is coded as IDs are, or predicts as they do."""
    codes, values = pd.factorize(column := rows[name], sort=True)
    if len(rows) < 1.5 * len(values):
        return False
    if column.dtype.kind not in "iuf":
        if values.str.fullmatch(_CODE).mean() >= 0.9:
            return True
    elif len(values) >= 50:
        is_numbering = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
        if np.ptp(np.bincount(codes)) == 0 or (is_numbering and _is_sorted(column)):
            return True
    if target not in rows:
        return False
    # The rows of one ID share their target. Those of a quantity, such as an age, also share it
    # with the rows of the next value.
    targets = rows[target]
    is_real = targets.dtype.kind in "iuf" and targets.nunique() > 20
    targets = targets.rank().fillna(0).to_numpy() if is_real else pd.factorize(targets)[0]
    shuffled = np.random.default_rng(0).permutation(len(rows))
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    overall, ordered = (np.abs(np.diff(targets[one])) for one in (shuffled, order))
    if not is_real:
        overall, ordered = overall > 0, ordered > 0
    is_same_value = np.diff(codes[order]) == 0
    within, between = ordered[is_same_value], ordered[~is_same_value]
    is_rough = np.count_nonzero(between) >= 8 and between.mean() > 0.5 * overall.mean()
    return bool(is_rough and within.mean() < 0.2 * min(between.mean(), overall.mean()))
