"""The first rows of each leaderboard, as plain text for a terminal."""

from archsweep.core.results import Results
from archsweep.core.trial_result import TrialStatus
from archsweep.report.document import Table, to_single_line
from archsweep.report.formatting import format_count, format_score
from archsweep.report.ranking_table import build_short_table
from archsweep.report.task_report import create_task_reports


def summary(results: Results, rows: int = 5) -> str:
    """Return the best `rows` configurations, baselines and caveats of each task in `results`."""
    sections = []
    for report in create_task_reports(results):
        title = f"{report.label}: {format_count(len(report.table), 'configuration')}"
        title += f", by validation {report.metric.title}; {report.metric.direction_text}"
        lines = [to_single_line(title), *_render_aligned_rows(build_short_table(report, rows))]
        for name, score in report.get_baseline_scores(report.test_column, "test").dropna().items():
            line = f"{name}: test {report.metric.title} {format_score(score)}"
            lines.append(to_single_line(line))
        lines += map(to_single_line, report.caveats)
        sections.append("\n  ".join(lines))
    return "\n\n".join(sections) or "No trial has ended."


def describe_failures(results: Results, max_reasons: int = 10) -> list[str]:
    """Return a line for each of up to `max_reasons` distinct failure reasons in `results`."""
    failed = results.trials[results.trials["status"] == TrialStatus.FAILED]
    return [
        f"{len(trials)} failed, such as {trials['configuration'].iloc[0]}: {reason}"
        for reason, trials in list(failed.groupby("reason", dropna=False))[:max_reasons]
    ]


def _render_aligned_rows(table: Table) -> list[str]:
    columns = []
    for column in table.columns:
        cells = [to_single_line(cell) for cell in (column.title, *column.cells)]
        justify, width = str.rjust if column.numeric else str.ljust, max(map(len, cells))
        columns.append([justify(cell, width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
