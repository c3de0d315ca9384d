"""The tables of a task's ranked configurations, its baselines and its trial statuses."""

import pandas as pd

from archsweep.core.trial_result import TimeBasis, TrialStatus
from archsweep.report.document import Block, Column, Paragraph, Table, build_table
from archsweep.report.formatting import (
    build_numeric_column,
    format_count,
    format_integer,
    format_mean_sd,
    format_number,
    format_score,
    strip_directories,
)
from archsweep.report.frames import get_floats, get_strings, list_distinct_strings
from archsweep.report.task_report import TaskReport
from archsweep.stats.axis_values import format_axis_value

_TIME_BASIS_DESCRIPTIONS: dict[str, str] = {
    TimeBasis.MEASURED: "measured: the trial was timed alone",
    TimeBasis.SHARED: "shared: a share of the time of a cohort that trained together",
}
_MAX_STATUS_ROWS = 20
_MAX_LISTED_SEEDS = 10
_MAX_REASON_LENGTH = 300
_NOTATION_LAYER_COUNT = 5


def build_ranking_blocks(report: TaskReport) -> list[Block]:
    """Return the table of the best configurations of `report`, with all columns and footnotes."""
    rows, title = report.table.head(report.settings.top), report.metric.title
    validation, test, *other_scores = _build_score_columns(report, rows)
    has_reference = report.analysis and report.analysis.reference != report.analysis.leader
    verdict_title = f"Against the {'reference' if has_reference else 'leader'}"
    trial_counts = rows["trial_count"] if rows["trial_count"].nunique() > 1 else [None] * len(rows)
    tuned = rows["tuned"] + rows["at_edge"].map({True: " (at the edge)", False: ""})
    unseen_scores = report.get_split_scores(report.test_column).filter(["unseen"])
    unseen_columns = [
        build_numeric_column(f"Unseen {title}", rows["configuration"].map(means), format_score)
        for _, means in report.group_by_configuration(unseen_scores).mean().items()
    ]
    training_scores = get_floats(rows, f"train_{report.test_column}")
    # The most important columns come first, because a narrow window hides the last ones.
    table = build_table(
        *_build_name_columns(rows),
        validation,
        test,
        Column(verdict_title, _list_verdicts(report, rows)),
        Column("Note", list_status_notes(rows)),
        build_numeric_column("Trials", trial_counts, format_integer),
        Column("Tuned", list(tuned)),
        *_build_cost_columns(rows),
        _build_column_if_varying("Basis", rows, "time_basis"),
        _build_column_if_varying("Engine", rows, "engine"),
        build_numeric_column("Compile (s)", get_floats(rows, "compile_seconds"), format_number),
        *other_scores,
        *unseen_columns,
        build_numeric_column(f"Training {title}", training_scores, format_score),
        build_numeric_column("Dead outputs", get_floats(rows, "dead_outputs"), format_number),
        Column("Notation", _list_notations(report, rows)),
    )
    subject = "Ranked"
    if len(rows) < len(report.table):
        subject = f"The best {len(rows):,} of {len(report.table):,} configurations, ranked"
    text = f"{subject} by validation {title}; {report.metric.direction_text}."
    if (trial_count := int(rows["trial_count"].max())) > 1:
        text += f" Means ± SD over {trial_count} trials."
    return [Paragraph(text), table, *map(Paragraph, _list_footnotes(report, rows))]


def build_short_table(report: TaskReport, max_rows: int, metric_count: int = 1) -> Table:
    """Return the best `max_rows` configurations of `report`, with `metric_count` test scores."""
    rows = report.table.head(max_rows)
    score_columns = [column for column in _build_score_columns(report, rows) if any(column.cells)]
    return build_table(
        *_build_name_columns(rows),
        *score_columns[: 1 + metric_count],
        *_build_cost_columns(rows),
        Column("Note", list_status_notes(rows)),
    )


def build_full_table(reports: list[TaskReport]) -> Table:
    """Return every configuration of all `reports`, for the interactive HTML table."""
    rows = pd.concat(
        report.table.assign(
            task=report.label,
            validation=report.table[report.validation_column],
            verdict=_list_verdicts(report, report.table),
        )
        for report in reports
    )
    titles = {
        column: report.get_title(column)
        for report in reports
        for column in report.displayed_columns
    }
    axes = dict.fromkeys(axis for report in reports for axis in report.task.axes if axis in rows)
    return build_table(
        Column("Task", list(rows["task"])),
        *_build_name_columns(rows),
        *(_build_axis_column(rows[axis]) for axis in axes),
        build_numeric_column("Validation", rows["validation"], format_score),
        *(_build_test_column(rows, column, title) for column, title in titles.items()),
        build_numeric_column("Dead outputs", get_floats(rows, "dead_outputs"), format_number),
        *_build_cost_columns(rows),
        Column("Basis", list(get_strings(rows, "time_basis"))),
        Column("Verdict", list(rows["verdict"])),
        Column("Tuned", list(rows["tuned"])),
        Column("Note", list_status_notes(rows)),
    )


def build_baseline_blocks(report: TaskReport) -> list[Block]:
    """Return the table of the baselines and the ceiling of `report`, if it has any."""
    if report.baselines.empty:
        return []
    columns = [Column("Baseline or ceiling", list(report.baselines.index))]
    displayed = [(column, "test") for column in report.displayed_columns]
    for column, split in [*displayed, (report.test_column, "unseen")]:
        title = f"{split.title()} {report.get_title(column)}"
        scores = report.get_baseline_scores(column, split)
        columns.append(build_numeric_column(title, scores, format_score))
    return [build_table(*columns)]


def build_status_blocks(report: TaskReport) -> list[Block]:
    """Return the table of the trials of `report` whose status is not OK, with their reasons."""
    trials = report.trials[report.trials["status"] != TrialStatus.OK]
    if trials.empty:
        return []
    counts = [f"{count:,} {status}" for status, count in trials["status"].value_counts().items()]
    text = f"Of {format_count(len(report.trials), 'trial')}: {', '.join(counts)}."
    names, tuned = get_strings(trials, "configuration"), get_strings(trials, "tuned")
    is_stopped = trials["status"] == TrialStatus.STOPPED
    if is_stopped.sum() > _MAX_STATUS_ROWS:  # successive halving stops most trials
        names, tuned = names.mask(is_stopped, "(several)"), tuned.mask(is_stopped, "")
    reasons = get_strings(trials, "reason").map(strip_directories)
    groups = trials["seed"].groupby([get_strings(trials, "status"), names, tuned, reasons])
    sizes = groups.size().head(_MAX_STATUS_ROWS)
    if groups.ngroups > len(sizes):
        text += " The first are listed here, and all in results.csv."
    status_cells, name_cells, tuned_cells, reason_cells = zip(*sizes.index, strict=True)
    table = build_table(
        Column("Configuration", name_cells),
        Column("Tuned", tuned_cells),
        Column("Status", status_cells),
        build_numeric_column("Trials", sizes, format_integer),
        Column("Seeds", [_format_seeds(groups.get_group(key)) for key in sizes.index]),
        Column("Reason", [_truncate_reason(reason) for reason in reason_cells]),
    )
    return [Paragraph(text), table]


def _format_seeds(seeds: pd.Series) -> str:
    distinct = sorted(set(seeds))
    text = ", ".join(map(str, distinct[:_MAX_LISTED_SEEDS]))
    return f"{text}, …" if len(distinct) > _MAX_LISTED_SEEDS else text


def _truncate_reason(reason: str) -> str:
    return f"{reason[:_MAX_REASON_LENGTH]}…" if len(reason) > _MAX_REASON_LENGTH else reason


def list_structure_footnotes(rows: pd.DataFrame) -> list[str]:
    """Return the assumption of each structured model in `rows` of `Ranking.table`."""
    pairs = dict.fromkeys(zip(rows["model"], get_strings(rows, "structure"), strict=True))
    return [f"† {model} is structured: {text.rstrip('.')}." for model, text in pairs if text]


def list_status_notes(rows: pd.DataFrame) -> list[str]:
    """Return a note on how training ended for each of `rows` of `TaskReport.table`."""
    notes = []
    values = rows[["stopped", "unsuccessful_count", "trial_count", "is_unconverged"]]
    for is_stopped, unsuccessful_count, trial_count, is_unconverged in values.to_numpy().tolist():
        parts = ["still improving"] if is_unconverged else []
        if unsuccessful_count:
            parts.append(f"{unsuccessful_count} of {trial_count} diverged or failed")
        notes.append("stopped" if is_stopped else "; ".join(parts))
    return notes


def _list_footnotes(report: TaskReport, rows: pd.DataFrame) -> list[str]:
    notes = []
    if time_bases := list_distinct_strings(rows, "time_basis"):
        descriptions = [_TIME_BASIS_DESCRIPTIONS.get(basis, basis) for basis in time_bases]
        notes.append(f"Training time is {'; or '.join(descriptions)}.")
    if len(list_distinct_strings(rows, "engine")) > 1:
        notes.append(
            "The native engine is the quicker: to compare all times, set training.engine to keras."
        )
    if rows["at_edge"].any():
        notes.append("A tuned value at the edge of its range may have a better one beyond it.")
    if rows["unsuccessful_count"].any():
        notes.append(
            "A trial that diverged or failed counts as 0, or as the worst trial where the score "
            "has no bound."
        )
    if any(_list_notations(report, rows)):
        notes.append("The notation lists each width twice, the output's too, padded with zeros.")
    if (dead_outputs := get_floats(report.trials, "dead_outputs").dropna()).any():
        notes.append(
            f"{(dead_outputs > 0).sum():,} of {format_count(len(dead_outputs), 'trial')} had a "
            "dead output: a bit that is always zero, though its target is not."
        )
    paragraphs = [" ".join(notes)] if notes else []
    return paragraphs + list_structure_footnotes(rows)


def _build_name_columns(rows: pd.DataFrame) -> list[Column]:
    markers = (get_strings(rows, "structure") != "").map({True: " †", False: ""})
    return [
        build_numeric_column("Rank", rows["rank"], format_integer),
        Column("Configuration", list(rows["configuration"] + markers)),
    ]


def _build_score_columns(report: TaskReport, rows: pd.DataFrame) -> list[Column]:
    """Return the validation score, followed by the displayed test scores."""
    title = f"Validation {report.metric.title}"
    columns = [build_numeric_column(title, rows[report.validation_column], format_score)]
    for column in report.displayed_columns:
        columns.append(_build_test_column(rows, column, report.get_title(column)))
    return columns


def _build_test_column(rows: pd.DataFrame, column: str, metric_title: str) -> Column:
    return Column(f"Test {metric_title}", format_means_with_sd(rows, column), numeric=True)


def format_means_with_sd(rows: pd.DataFrame, column: str) -> list[str]:
    """Return "mean ± SD" of `column` for each of `rows` of `Ranking.table`."""
    means, sds = get_floats(rows, column), get_floats(rows, f"{column}_sd")
    return list(map(format_mean_sd, means, sds, strict=True))


def _build_cost_columns(rows: pd.DataFrame) -> list[Column]:
    return [
        build_numeric_column("Parameters", get_floats(rows, "parameters"), format_integer),
        build_numeric_column("Epochs", get_floats(rows, "epochs"), format_integer),
        build_numeric_column("Train (s)", get_floats(rows, "train_seconds"), format_number),
    ]


def _build_column_if_varying(title: str, rows: pd.DataFrame, column: str) -> Column:
    is_varying = len(list_distinct_strings(rows, column)) > 1
    return Column(title, list(get_strings(rows, column)) if is_varying else [""] * len(rows))


def _build_axis_column(values: pd.Series) -> Column:
    cells = [
        format_axis_value(value) if is_present else ""
        for value, is_present in zip(values.tolist(), values.notna(), strict=True)
    ]
    return Column(str(values.name), cells, numeric=pd.api.types.is_numeric_dtype(values))


def _list_verdicts(report: TaskReport, rows: pd.DataFrame) -> list[str]:
    verdicts: dict[str | None, str] = {}
    if (analysis := report.analysis) and analysis.differences:
        verdicts = {item.name: item.verdict_text for item in analysis.differences}
        is_leader = analysis.reference == analysis.leader
        verdicts[analysis.reference] = "leader" if is_leader else "reference"
    return [verdicts.get(name, "") for name in rows["configuration"].tolist()]


def _list_notations(report: TaskReport, rows: pd.DataFrame) -> list[str]:
    """Return the notation of Liu (2016) for each row of a truncated table.

    hidden=[24, 28] with 12 outputs is {24,24,28,28,12,12,0,0,0,0}.
    """
    output_size = report.task.outputs
    if not output_size or len(report.table) <= report.settings.top:
        return [""] * len(rows)
    widths_by_cell = report.task.list_values.get("hidden", {})
    notations = []
    for cell in get_strings(rows, "hidden"):
        if cell in widths_by_cell:
            widths = [*widths_by_cell[cell], output_size]
            widths += [0] * (_NOTATION_LAYER_COUNT - len(widths))
            notations.append("{" + ",".join(f"{width},{width}" for width in widths) + "}")
        else:
            notations.append("")
    return notations
