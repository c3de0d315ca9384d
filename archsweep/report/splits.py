"""Tables of the scores on further splits, and of tasks against models."""

from collections.abc import Callable

import pandas as pd

from archsweep.report.document import Block, Column, Paragraph, Table, build_table
from archsweep.report.formatting import capitalize_first, format_mean_sd, format_score
from archsweep.report.task_report import MAX_SMALL_GRID_SIZE, TaskReport

_SECONDARY_COLUMNS = {"label": "accuracy", "bits": "exact_match", "symbols": "exact_match"}
"""By kind of target: the score that is displayed in addition to the ranking metric."""
_MAX_COLUMNS = 10
_MAX_SPLITS = 40
_MAX_TRANSPOSED_CONFIGURATIONS = 4


def build_split_blocks(report: TaskReport) -> list[Block]:
    """Return one table for the further splits of `report`, and one for each test breakdown."""
    blocks: list[Block] = []
    secondary_column = _SECONDARY_COLUMNS.get(report.task.kind, report.test_column)
    for column in dict.fromkeys([report.test_column, secondary_column]):
        scores = report.get_split_scores(column).drop(columns="unseen", errors="ignore")
        splits_by_field: dict[str, list[str]] = {}
        for split in scores:
            is_breakdown = split.startswith("test:")  # as in "test:FIELD=VALUE"
            field = split.removeprefix("test:").partition("=")[0] if is_breakdown else ""
            splits_by_field.setdefault(field, []).append(split)
        for field, splits in splits_by_field.items():
            text = capitalize_first(report.get_title(column))
            text += f" on the test split, by {field}" if field else " on further test splits"
            if len(splits) > _MAX_SPLITS:
                text += f" (the first {_MAX_SPLITS}; splits.csv has all {len(splits):,})"
            table = _build_split_table(report, column, scores[splits[:_MAX_SPLITS]])
            blocks += [Paragraph(f"{text}:"), table]
    return blocks


def _build_split_table(report: TaskReport, column: str, scores: pd.DataFrame) -> Table:
    is_transposed = scores.shape[1] > _MAX_COLUMNS
    max_configurations = _MAX_TRANSPOSED_CONFIGURATIONS if is_transposed else MAX_SMALL_GRID_SIZE
    groups = report.group_by_configuration(scores)
    means, sds = groups.mean().head(max_configurations), groups.std().head(max_configurations)
    cells = {
        split.removeprefix("test:"): [
            *map(format_mean_sd, means[split], sds[split], strict=True),
            *map(format_score, report.get_baseline_scores(column, split)),
        ]
        for split in scores
    }
    frame = pd.DataFrame(cells, [*means.index, *report.baselines.index])
    frame = frame[(frame != "").any(axis=1)]
    if is_transposed:
        return _build_frame_table("Split", frame.T)
    return _build_frame_table("Configuration", frame)


def compute_split_means(reports: list[TaskReport]) -> pd.DataFrame:
    """Return the rows of splits.csv: the mean scores of `reports` by configuration and split."""
    means_by_task = {}
    for report in reports:
        means = {}
        for column in report.displayed_columns:
            if (scores := report.get_split_scores(column)).size:
                means[column] = report.group_by_configuration(scores).mean().stack()
        if means:
            means_by_task[report.label] = pd.DataFrame(means)
    if not means_by_task:
        return pd.DataFrame()
    return pd.concat(means_by_task).rename_axis(["task", "configuration", "split"]).reset_index()


def build_task_matrix_blocks(reports: list[TaskReport]) -> list[Block]:
    """Tabulate `reports` against configurations or, if there are many, each model's best one."""
    names = {name for report in reports for name in report.scored_rows["configuration"].tolist()}
    key_column = "configuration" if len(names) <= _MAX_COLUMNS else "model"
    score_getters: dict[str, Callable[[TaskReport], pd.Series]] = {
        "On the test split": lambda report: report.ranking.trials[report.test_column],
        "Averaged over the test lengths": lambda report: report.get_length_scores().mean(axis=1),
    }
    blocks: list[Block] = []
    for title, get_scores in score_getters.items():
        rows = {}
        for report in reports:
            if cells := _format_matrix_row(report, get_scores(report), key_column):
                metric = report.metric
                rows[f"{report.label} ({metric.title}; {metric.direction_text})"] = cells
        frame = pd.DataFrame(list(rows.values()), list(rows)).fillna("").sort_index(axis=1)
        if min(frame.shape) > 1:
            text = (
                f"{title}: the mean over seeds and, in brackets, the seed that is best on "
                "validation data."
            )
            if key_column == "model":
                text += " Each model has its best configuration."
            blocks += [Paragraph(text), _build_frame_table("Task", frame)]
    return blocks


def _format_matrix_row(report: TaskReport, scores: pd.Series, key_column: str) -> dict[str, str]:
    trials = report.ranking.trials.assign(value=scores.astype(float))
    sort_keys = [key for key in (report.validation_column, "val_loss") if key in trials]
    ascending = [report.metric.lower_is_better, True][: len(sort_keys)]
    groups = trials.sort_values(sort_keys, ascending=ascending).groupby("configuration")["value"]
    means, best_seed_scores = groups.mean().dropna(), groups.first()
    leaders = report.scored_rows.drop_duplicates(key_column)
    return {
        key: f"{format_score(means[name])} ({format_score(best_seed_scores[name])})"
        for key, name in zip(leaders[key_column], leaders["configuration"], strict=True)
        if name in means
    }


def _build_frame_table(index_title: str, cells: pd.DataFrame) -> Table:
    columns = [Column(str(title), list(column), numeric=True) for title, column in cells.items()]
    return build_table(Column(index_title, list(cells.index)), *columns)
