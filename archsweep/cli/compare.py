"""`archsweep compare`: the statistics of a leaderboard, on any table with a row for each trial."""

import re
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import combinations
from math import isfinite
from pathlib import Path

import numpy as np
import pandas as pd

from archsweep.core.metrics import Direction, Metric, find_metric, get_metric
from archsweep.core.settings import JsonObject, to_json_value
from archsweep.core.trial_result import UNSUCCESSFUL_STATUSES
from archsweep.data.cells import parse_number, require_numeric_column
from archsweep.data.tables import read_table
from archsweep.report.document import Block, Heading, Paragraph
from archsweep.report.markdown import render_markdown
from archsweep.report.statistics import build_analysis_blocks, build_trend_blocks
from archsweep.stats.analysis import Analysis, analyze_scores
from archsweep.stats.axis_values import format_axis_value
from archsweep.stats.score_matrix import TEST_RATIO_COLUMN, ScoreMatrix, compute_fold_ratio
from archsweep.stats.trends import Trend, fit_trends
from archsweep.utils.errors import InputError, resolve_name

MAX_GROUPS = 100_000
MAX_LISTED_GROUPS = 100
MAX_MATRIX_CELLS = 20_000_000
"""Groups times blocks, or groups times the trials of the largest group."""
MAX_TASKS = 1000
_UNFINISHED_STATES = {
    *("pruned", "fail", "running", "waiting"),  # Optuna
    *("scheduled", "failed", "killed"),  # MLflow
    *("crashed", "pending", "preempted", "preempting"),  # Weights & Biases
    *("stopped", "diverged", "error", "queued", "paused", "canceled", "cancelled", "timeout"),
}


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_groups` for one task."""

    by: list[str]
    block: str | None
    analysis: Analysis
    missing_counts: dict[str, int]
    """For each group, the count of its rows without a score."""
    trends: list[Trend]
    """Along `by`, if that is a single numeric column."""
    notes: list[str]

    def to_json(self) -> JsonObject:
        """Return strict JSON values, with None for each undefined statistic."""
        analysis, tests = self.analysis, self.analysis.tests
        dunn_pairs = None
        if tests.dunn and (p_values := tests.dunn.p) is not None:
            dunn_pairs = [
                {"a": first, "b": second, "p": p_values.at[first, second]}
                for first, second in combinations(p_values.index, 2)
            ]
        groups = [
            asdict(group) | {"missing": self.missing_counts[group.name]}
            for group in analysis.groups
        ]
        return to_json_value(
            {
                "metric": analysis.scores.metric.name,
                "lower_is_better": analysis.scores.metric.lower_is_better,
                "by": self.by,
                "block": self.block,
                "verdict": analysis.verdict,
                "leader": analysis.leader,
                "winner": analysis.winner,
                "groups": groups,
                "kruskal": tests.kruskal and asdict(tests.kruskal),
                "anova": tests.anova and asdict(tests.anova),
                "levene": tests.levene and asdict(tests.levene),
                "shapiro": None if tests.shapiro_p is None else {"p": tests.shapiro_p},
                "dunn": dunn_pairs,
                "dunn_correction": tests.dunn and tests.dunn.correction,
                "dunn_smallest_possible_p": tests.dunn and tests.dunn.smallest_possible_p,
                "no_test": tests.skip_reason or None,
                "reference": analysis.reference,
                "margin": analysis.margin,
                "differences": [asdict(difference) for difference in analysis.differences],
                "trends": [asdict(trend) for trend in self.trends],
                "notes": self.notes,
            }
        )

    def to_markdown(self) -> str:
        """Return the verdict, the notes and all tables."""
        column = self.analysis.scores.metric.name
        standard = find_metric(column)
        title = standard.title if standard and standard.name == column else column
        blocks: list[Block] = [Paragraph(self.analysis.verdict), *map(Paragraph, self.notes)]
        blocks += build_analysis_blocks(self.analysis, title, "group", MAX_LISTED_GROUPS)
        blocks += build_trend_blocks({"": self.trends}, self.by[0], column)
        return render_markdown(blocks)


@dataclass(frozen=True)
class TaskComparisons:
    """The result of `compare_groups` for a table with several tasks."""

    metric: Metric
    by_task: dict[str, Comparison]
    notes: list[str]
    """Those that concern the entire table."""

    def to_json(self) -> JsonObject:
        """Return the notes, and `Comparison.to_json` by task."""
        tasks = {task: comparison.to_json() for task, comparison in self.by_task.items()}
        return {"tasks": tasks, "notes": self.notes}

    def to_markdown(self) -> str:
        """Return the notes, and a section for each task."""
        text = (
            f"Each task is compared separately on {self.metric.name} "
            f"({self.metric.direction_text}). To combine them, give task to --by or --block."
        )
        sections = [render_markdown(map(Paragraph, [text, *self.notes]))]
        for task, comparison in self.by_task.items():
            sections += [render_markdown([Heading(task)]), comparison.to_markdown()]
        return "\n".join(sections)


def compare_groups(
    path: Path | str,
    by: list[str],
    metric: str,
    block: str | None = None,
    reference: str | None = None,
    margin: float | None = None,
    correction: str = "bonferroni",
    lower_is_better: bool | None = None,
) -> Comparison | TaskComparisons:
    """Compare the groups of rows in a table, separately for each value of its `task` column.

    Args:
        path: The table's file.
        by: The columns whose values define the groups.
        metric: The column of scores.
        block: A column that pairs the rows that have the same value in it.
        reference: The group to compute differences from. By default, the best.
        margin: The equivalence margin.
        correction: The correction of Dunn's test: "bonferroni" or "holm".
        lower_is_better: The direction of `metric`. By default, that of the metric registry.

    Raises:
        InputError: An argument or the table is invalid, or the direction is unknown.
    """
    path, columns = Path(path), [*by, metric, *([block] if block else [])]
    correction = resolve_name(correction, ["bonferroni", "holm"], "correction")
    if not by or len({name.casefold() for name in columns}) < len(columns):
        raise InputError("--by, --metric and --block must each name different columns")
    if margin is not None and not (isfinite(margin) and margin > 0):
        raise InputError(f"--margin must be a finite number above 0, not {margin:g}")

    notes: list[str] = []
    all_rows = read_table(path, columns)
    scored_metric = _resolve_metric(metric, lower_is_better)
    table = _drop_excluded_rows(all_rows, by, metric, path, notes)
    compare = partial(
        _compare_rows,
        path=path,
        by=by,
        metric=scored_metric,
        block=block,
        margin=margin,
        correction=correction,
    )
    tasks = _get_optional_column(all_rows.drop(columns=columns), "task")
    tasks = tasks.map(format_axis_value, na_action="ignore").astype(object).fillna("(no task)")
    if tasks.nunique() == 1:
        return compare(table, notes, reference)
    if tasks.nunique() > MAX_TASKS:
        raise InputError(f"{path}: {tasks.nunique():,} tasks exceed the limit of {MAX_TASKS:,}")
    comparisons, reference_errors = {}, []
    for task, rows in table.groupby(tasks, sort=False):
        try:
            comparisons[task] = compare(rows, [], reference)
        except InputError as error:  # any other cause than the reference is raised again
            comparisons[task] = compare(rows, [f"The reference, {reference}, has no score here."])
            reference_errors.append(error)
    if len(reference_errors) == len(comparisons):
        raise reference_errors[0]
    notes += [f"No row of {task} is left." for task in tasks.unique() if task not in comparisons]
    return TaskComparisons(scored_metric, comparisons, notes)


def _resolve_metric(column: str, lower_is_better: bool | None) -> Metric:
    direction = None
    if lower_is_better is not None:
        direction = Direction.MINIMIZE if lower_is_better else Direction.MAXIMIZE
    elif find_metric(column) is None:
        raise InputError(
            f"the direction of the metric {column!r} is unknown. "
            "Give --lower-is-better or --higher-is-better"
        )
    return replace(get_metric(column, direction), name=column, abbreviation="")


def _compare_rows(
    table: pd.DataFrame,
    notes: list[str],
    reference: str | None = None,
    *,
    path: Path,
    by: list[str],
    metric: Metric,
    block: str | None,
    margin: float | None,
    correction: str,
) -> Comparison:
    values = require_numeric_column(table, metric.name, path).replace([np.inf, -np.inf], np.nan)
    if values.abs().max() > 1e50:
        raise InputError(
            f"{path}, line {values.abs().idxmax()}: {metric.name!r} exceeds the limit of 1e50"
        )
    groups = _assign_groups(table[by], notes)
    missing_counts = values.isna().groupby(groups, observed=True).sum()
    if missing := [f"{count} of {name}" for name, count in missing_counts.items() if count]:
        notes.append(
            f"Rows without a finite {metric.name} are left out: {', '.join(missing)}. "
            "If those trials diverged, their groups look better than they are."
        )
    scores = _build_score_matrix(table, values, groups, block, path, notes)
    scores = replace(scores, metric=metric)

    trends = []
    if len(by) == 1 and pd.api.types.is_numeric_dtype(table[by[0]]):
        axis = table[by[0]].groupby(groups, observed=True).first()
        trends = fit_trends(axis, scores.values.mean(), metric.lower_is_better)
        if reference and (numbers := parse_number(reference)):  # 1e-3 names the group 0.001
            reference = format_axis_value(next(iter(numbers.values())))
    analysis = analyze_scores(scores, None, reference, margin, correction)
    return Comparison(by, block, analysis, missing_counts.to_dict(), trends, notes)


def _get_optional_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column `name` of results.csv, ignoring case, or NaN if `table` lacks it."""
    matches = [column for column in table if column.casefold() == name]
    return table[matches[0]] if matches else pd.Series(np.nan, table.index)


def _drop_excluded_rows(
    table: pd.DataFrame, by: list[str], metric: str, path: Path, notes: list[str]
) -> pd.DataFrame:
    """Drop the rows of unfinished trials and those without a group. Add a note for each kind."""
    exclusions = {f"have no {' or '.join(by)}": table[by].isna().all(axis=1)}
    for name in ("state", "status"):
        states = _get_optional_column(table.drop(columns=by), name).dropna().astype(str)
        # These have no score, and are counted as missing in their groups.
        states = states[~(states.isin(UNSUCCESSFUL_STATUSES) & table[metric][states.index].isna())]
        for state in states.unique():
            if state.strip().casefold().removeprefix("trialstate.") in _UNFINISHED_STATES:
                exclusions[f"have the {name} {state}"] = (states == state).reindex(
                    table.index, fill_value=False
                )
    for reason, mask in exclusions.items():
        if mask.any():
            notes.append(
                f"Rows that {reason} are left out: {mask.sum()}, from line {mask.idxmax()}."
            )
    is_excluded = pd.DataFrame(exclusions).any(axis=1)
    if is_excluded.all():
        raise InputError(f"{path}: no row is left to compare. {' '.join(notes)}")
    return table[~is_excluded]


def _assign_groups(keys: pd.DataFrame, notes: list[str]) -> pd.Series:
    """Return each row's group. The categories are in natural order: 1, 2, 10 and gru2, gru10."""
    cells = keys.map(format_axis_value, na_action="ignore").astype(object).fillna("")
    rows = list(cells.itertuples(index=False, name=None))
    distinct_rows = dict.fromkeys(rows)
    if len(distinct_rows) > MAX_GROUPS:
        raise InputError(f"{len(distinct_rows):,} groups exceed the limit of {MAX_GROUPS:,}")
    names_by_row: dict[tuple[str, ...], str] = {}
    names_by_folded: dict[str, str] = {}
    for row in distinct_rows:
        assignments = [f"{key}={cell}" for key, cell in zip(keys, row, strict=True) if cell]
        name = row[0] if len(row) == 1 else ", ".join(assignments)
        names_by_row[row] = names_by_folded.setdefault(name.casefold(), name)
        if names_by_row[row] != name:
            notes.append(f"{name} is counted as {names_by_row[row]}.")
    sorted_rows = sorted(distinct_rows, key=lambda row: list(map(_get_natural_sort_key, row)))
    categories = list(dict.fromkeys(names_by_row[row] for row in sorted_rows))
    return pd.Series(pd.Categorical([names_by_row[row] for row in rows], categories), keys.index)


def _get_natural_sort_key(text: str) -> list[str | float]:
    if (number := parse_number(text).get(".")) is not None:
        return ["", number]
    parts = re.split(r"(\d+(?:\.\d+)?(?:e-\d+)?)", text.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _build_score_matrix(
    table: pd.DataFrame,
    values: pd.Series,
    groups: pd.Series,
    block: str | None,
    path: Path,
    notes: list[str],
) -> ScoreMatrix:
    folds = _get_optional_column(table, "fold")
    fold_count = max(folds.nunique(), 1)
    blocks = table[block] if block else _get_optional_column(table, "seed")
    keys = pd.DataFrame({"block": blocks, "fold": folds.fillna(0)})
    has_duplicates = keys.assign(group=groups).dropna().duplicated().any()
    test_ratio = _read_test_ratio(table, path)
    averages_folds = test_ratio == 0 and fold_count > 1 and blocks.notna().all()
    if averages_folds:
        notes.append(f"Each seed has its own data set, so its {fold_count} folds are averaged.")
        keys["fold"], fold_count = 0, 1
    test_ratio = test_ratio or compute_fold_ratio(fold_count)
    if block:
        if (lacks_block := blocks.isna() & values.notna()).any():
            raise InputError(f"{path}, line {lacks_block.idxmax()}: the block {block!r} is empty")
        row_indices = keys.groupby(["block", "fold"], dropna=False).ngroup()
        if has_duplicates:
            notes.append(f"Rows of one group with the same {block} are averaged.")
    else:
        row_indices = values.groupby(groups, observed=True).cumcount()
        if averages_folds:
            row_indices = keys.groupby("block").ngroup()
        if has_duplicates:
            notes.append(
                "A seed occurs twice in one group, so these rows are not independent trials. "
                "Add the setting in which they differ to --by, or pair them with --block seed."
            )
    names, row_count = list(groups.cat.categories), row_indices.nunique()
    if row_count * len(names) > MAX_MATRIX_CELLS:
        raise InputError(
            f"{path}: {len(names):,} groups by {row_count:,} trials or blocks "
            f"exceed the limit of {MAX_MATRIX_CELLS:,} cells"
        )
    if fold_count > 1:
        notes.append(f"Differences allow for the overlap between {fold_count} folds.")
    elif test_ratio:
        notes.append(
            "The trials split one data set, so differences have Nadeau and Bengio's correction, "
            f"for the {TEST_RATIO_COLUMN} of {test_ratio:.3g}."
        )
    matrix = values.groupby([row_indices, groups.astype(str)]).mean().unstack()
    matrix = matrix.reindex(columns=names)
    return ScoreMatrix(matrix, paired=bool(block), fold_count=fold_count, test_ratio=test_ratio)


def _read_test_ratio(table: pd.DataFrame, path: Path) -> float | None:
    """Return the largest value of `TEST_RATIO_COLUMN` in `table`, or None if it has none."""
    column = _get_optional_column(table, TEST_RATIO_COLUMN).dropna()
    if column.empty:
        return None
    ratios = require_numeric_column(table.loc[column.index], column.name, path)
    if (is_invalid := (ratios < 0) | np.isinf(ratios)).any():
        raise InputError(
            f"{path}, line {is_invalid.idxmax()}: {column.name!r} must be finite and at least 0"
        )
    return None if ratios.isna().all() else float(ratios.max())
