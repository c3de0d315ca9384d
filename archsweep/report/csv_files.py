"""Renders DataFrames as CSV that is safe from formula injection in a spreadsheet."""

import csv
import io
import re

import pandas as pd

from archsweep.core.results import Results
from archsweep.report.formatting import strip_directories
from archsweep.stats.score_matrix import TEST_RATIO_COLUMN, compute_test_ratio, count_folds

_LEADING_COLUMNS = [
    *("task", "model", "architecture", "seed", "status", "parameters", "epochs"),
    *("accuracy", "f1", "mse", "val_accuracy", "val_f1", "val_mse", "train_seconds", "time_basis"),
]
_MAX_DETAILED_TRIALS = 10_000
"""With more trials, results.csv omits the `_DETAIL_COLUMNS`. The store still has them."""
_DETAIL_COLUMNS = re.compile(r"(val|train)_(tp|fp|fn|tn|precision|recall)")
_FORMULA_PREFIX = re.compile(r"\s*(?:[=@]|[-+](?!\d*\.?\d+(?:e[-+]?\d+)?\Z))|[\t\r]")


def add_test_ratios(results: Results) -> pd.DataFrame:
    """Return the trials of `results` with `TEST_RATIO_COLUMN`, which `archsweep compare` reads.

    A ratio of 0 is omitted, except with folds: there it states that the seeds are independent.
    """
    if results.trials.empty:
        return results.trials
    ratios = {}
    for label, trials in results.trials.groupby("task"):
        if (ratio := compute_test_ratio(trials, results.tasks[label])) or count_folds(trials) > 1:
            ratios[label] = ratio
    return results.trials.assign(**{TEST_RATIO_COLUMN: results.trials["task"].map(ratios)})


def render_trials_csv(trials: pd.DataFrame, axes: list[str]) -> bytes:
    """Return results.csv for `trials`: the fixed columns, `axes`, then the other non-empty ones."""
    non_empty = [name for name in trials.columns if name != "trial" and trials[name].notna().any()]
    if len(trials) > _MAX_DETAILED_TRIALS:
        non_empty = [name for name in non_empty if not _DETAIL_COLUMNS.fullmatch(name)]
    columns = list(dict.fromkeys([*_LEADING_COLUMNS, *axes, "configuration", *non_empty, "trial"]))
    if "reason" in non_empty:
        trials = trials.assign(reason=trials["reason"].map(strip_directories, na_action="ignore"))
    return render_csv(trials.reindex(columns=columns))


def render_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as CSV, with exact integers, six-digit floats and escaped formulas."""
    buffer = io.StringIO()
    # With CRLF, as in RFC 4180, the writer also quotes cells that hold a bare carriage return.
    writer = csv.writer(buffer)
    writer.writerow(map(_format_cell, frame.columns))
    writer.writerows(zip(*(_format_column(column) for _, column in frame.items()), strict=True))
    return buffer.getvalue().encode()


def _format_column(column: pd.Series) -> list[str]:
    codes, values = pd.factorize(column)
    cells = [*map(_format_cell, values.tolist()), ""]  # the code of a missing value is -1
    return [cells[code] for code in codes.tolist()]


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else f"{value:.6g}"
    text = str(value)
    return f"'{text}" if _FORMULA_PREFIX.match(text) else text
