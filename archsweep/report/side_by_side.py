"""Compares runs of one study, such as those on several Python versions or backends."""

from collections.abc import Iterable

import pandas as pd

from archsweep.core.results import Results
from archsweep.report.csv_files import add_test_ratios, render_trials_csv
from archsweep.report.document import Block, Column, Heading, Paragraph, Table, build_mapping_table
from archsweep.report.formatting import capitalize_first, format_number
from archsweep.report.frames import get_floats, get_strings
from archsweep.report.latex import render_latex
from archsweep.report.leaderboard import describe_partial_run
from archsweep.report.ranking_table import build_full_table, format_means_with_sd, list_status_notes
from archsweep.report.task_report import TaskReport, create_task_reports
from archsweep.report.write import render_document


def render_side_by_side(sources: dict[str, Results]) -> dict[str, bytes]:
    """Return the report's files by relative path. Each of `sources` is labeled with its key."""
    blocks: list[Block] = [Heading("Runs side by side", 1)]
    for source, results in sources.items():
        if notice := describe_partial_run(results):
            blocks.append(Paragraph(f"{source}: {notice}"))
    environments = {source: results.environment for source, results in sources.items()}
    blocks += [Heading("Environments"), build_mapping_table("Name", environments)]

    reports, source_cells = [], []
    reports_by_task: dict[str, dict[str, TaskReport]] = {}
    for source, results in sources.items():
        for report in create_task_reports(results):
            reports.append(report)
            source_cells += [source] * len(report.table)
            reports_by_task.setdefault(report.label, {})[source] = report
    latex_tables: dict[str, Table] = {}
    for label, reports_by_source in reports_by_task.items():
        blocks.append(Heading(label))
        for caption, table in _build_task_tables(reports_by_source).items():
            blocks += [Paragraph(caption), table]
            latex_tables[f"{label}. {caption}"] = table

    full_table = None
    if reports:
        full_table = Table([Column("Source", source_cells), *build_full_table(reports).columns])
    trials = pd.concat(
        add_test_ratios(results).assign(source=source) for source, results in sources.items()
    )
    return render_document(blocks, full_table) | {
        "results.csv": render_trials_csv(trials, ["source"]),
        "leaderboard.tex": render_latex(latex_tables).encode(),
    }


def _build_task_tables(reports: dict[str, TaskReport]) -> dict[str, Table]:
    """Return the tables of scores and of times by caption, with a column for each source."""
    first_source, first = next(iter(reports.items()))
    all_names = pd.concat(report.table["configuration"] for report in reports.values()).unique()
    names = list(all_names[: first.settings.top])
    score_columns, time_columns = [Column("Configuration", names)], [Column("Configuration", names)]
    for source, report in reports.items():
        rows = report.table.assign(status_note=list_status_notes(report.table))
        rows = rows.set_index("configuration").reindex(names)
        means = format_means_with_sd(rows, first.test_column)
        seconds = map(format_number, get_floats(rows, "train_seconds"))
        score_columns.append(_build_noted_column(source, means, get_strings(rows, "status_note")))
        time_columns.append(_build_noted_column(source, seconds, get_strings(rows, "time_basis")))
    order = f"in the order of {first_source}'s ranking"
    if len(all_names) > len(names):
        order = f"the first {len(names)} of {len(all_names):,}, {order}"
    score_caption = (
        f"Test {first.metric.title}, as mean ± SD; {first.metric.direction_text}. "
        f"{capitalize_first(order)}."
    )
    return {
        score_caption: Table(score_columns),
        "Training seconds of a trial, with their basis.": Table(time_columns),
    }


def _build_noted_column(title: str, values: Iterable[str], notes: Iterable[str]) -> Column:
    cells = [
        f"{value} ({note})" if value and note else value or note
        for value, note in zip(values, notes, strict=True)
    ]
    return Column(title, cells, numeric=True)
