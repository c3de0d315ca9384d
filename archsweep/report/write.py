"""Renders results as the files of a report."""

from importlib import import_module

from archsweep.core.results import Results
from archsweep.report.csv_files import add_test_ratios, render_csv, render_trials_csv
from archsweep.report.document import Block, Figure, Table
from archsweep.report.html import load_template, render_html
from archsweep.report.latex import render_latex
from archsweep.report.leaderboard import build_leaderboard
from archsweep.report.markdown import render_markdown
from archsweep.report.ranking_table import (
    build_full_table,
    build_short_table,
    list_structure_footnotes,
)
from archsweep.report.splits import compute_split_means
from archsweep.report.task_report import TaskReport, create_task_reports

_MAX_LATEX_ROWS = 30
"""About as many as fit on a page."""


def render(results: Results) -> dict[str, bytes]:
    """Return each report file's content by relative path. The bytes depend only on `results`."""
    reports = create_task_reports(results)
    blocks = build_leaderboard(results, reports)
    files = render_document(blocks, build_full_table(reports) if reports else None)
    axes = [axis for task in results.tasks.values() for axis in (*task.axes, *task.tuned)]
    files["results.csv"] = render_trials_csv(add_test_ratios(results), axes)
    latex_tables = {}
    for report in reports:
        max_rows = min(report.settings.top, _MAX_LATEX_ROWS)
        latex_tables[_format_caption(report)] = build_short_table(report, max_rows, metric_count=2)
    files["leaderboard.tex"] = render_latex(latex_tables).encode()
    if len(split_means := compute_split_means(reports)):
        files["splits.csv"] = render_csv(split_means)
    return files


def render_document(blocks: list[Block], full_table: Table | None) -> dict[str, bytes]:
    """Return `blocks` as leaderboard.md with its figures, and as HTML that adds `full_table`."""
    return {
        "leaderboard.md": render_markdown(blocks).encode(),
        "leaderboard.html": render_html(blocks, full_table).encode(),
        **{block.path: block.png for block in blocks if isinstance(block, Figure)},
    }


def preload_modules(trial_count: int, seed_count: int) -> None:
    """Import the modules that a report on `trial_count` trials and `seed_count` seeds needs."""
    load_template()
    if trial_count > 1:
        import_module(".figures", __package__)
    if seed_count > 1:
        import_module("scipy.stats")
    if trial_count > seed_count > 1:
        import_module("scikit_posthocs")


def _format_caption(report: TaskReport) -> str:
    metric = report.metric
    text = f"{report.label}, ranked by validation {metric.title}; {metric.direction_text}."
    if (trial_count := report.table["trial_count"].max()) > 1:
        text += f" Means ± SD over {trial_count} trials."
    return " ".join([text, *list_structure_footnotes(report.table.head(_MAX_LATEX_ROWS))])
