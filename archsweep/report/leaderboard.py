"""Assembles a study's leaderboard. SciPy and Matplotlib are imported only where they are used."""

from archsweep.core.results import Results
from archsweep.report.data_notes import describe_dependence, describe_overlap
from archsweep.report.document import Block, BulletList, Heading, Paragraph, build_mapping_table
from archsweep.report.formatting import format_count, strip_directories
from archsweep.report.ranking_table import (
    build_baseline_blocks,
    build_ranking_blocks,
    build_status_blocks,
)
from archsweep.report.splits import build_split_blocks, build_task_matrix_blocks
from archsweep.report.sweeps import find_sweeps
from archsweep.report.task_report import MAX_SMALL_GRID_SIZE, TaskReport

_MAX_DETAILED_TASKS = 6
"""With more tasks, each has only its verdict and tables."""
_SPLIT_TITLES = {"train": "training", "val": "validation", "test": "test"}


def build_leaderboard(results: Results, reports: list[TaskReport]) -> list[Block]:
    """Return the leaderboard of `results`, with a section for each of `reports`."""
    blocks: list[Block] = [Heading(results.study.name, 1)]
    if notice := describe_partial_run(results):
        blocks.append(Paragraph(notice))
    if reports and results.study.report.claims:
        from archsweep.report.claims import build_claim_blocks

        blocks += build_claim_blocks(results)
    is_detailed = len(reports) <= _MAX_DETAILED_TASKS
    blocks += [Heading("Verdict"), *_build_verdict_blocks(reports, is_detailed)]
    if results.study.description:
        blocks += [Heading("The study"), Paragraph(results.study.description)]
    if len(reports) > 1 and (matrix_blocks := build_task_matrix_blocks(reports)):
        blocks += [Heading("Tasks against models"), *matrix_blocks]
    if not is_detailed:
        from archsweep.report.figures import build_length_figures

        blocks += build_length_figures(reports)
    for report in reports:
        blocks += [Heading(report.label), *_build_task_description(report)]
        if not is_detailed:
            blocks.append(Paragraph(report.verdict))
        blocks += build_ranking_blocks(report)
        blocks += build_baseline_blocks(report)
        blocks += build_status_blocks(report)
        if is_detailed:
            blocks += _build_detail_blocks(report)
    if results.environment:
        blocks += [
            Heading("Environment"),
            build_mapping_table("Name", {"Value": results.environment}),
            Paragraph("Times are those recorded when each trial was trained."),
        ]
    return blocks


def describe_partial_run(results: Results) -> str:
    """Return a notice if `results` lacks some planned trials, and otherwise an empty string."""
    finished_count, planned_count = len(results.trials), results.study.planned
    if finished_count >= planned_count:
        return ""
    return f"This report is partial: {finished_count:,} of {planned_count:,} trials have ended."


def _build_verdict_blocks(reports: list[TaskReport], is_detailed: bool) -> list[Block]:
    if len(reports) < 2:
        return [Paragraph(reports[0].verdict if reports else "No trial has ended.")]
    tasks_by_winner: dict[str, list[str]] = {}
    for report in reports:
        if report.analysis and report.analysis.winner:
            tasks_by_winner.setdefault(report.analysis.winner, []).append(report.label)
    all_tasks = f"the {format_count(len(reports), 'task')}"
    if tasks_by_winner:
        decided_count = sum(map(len, tasks_by_winner.values()))
        winners = [f"{name} on {', '.join(labels)}" for name, labels in tasks_by_winner.items()]
        text = f"A winner can be named on {decided_count} of {all_tasks}: {'; '.join(winners)}."
    else:
        text = f"No winner can be named on any of {all_tasks}."
    if unconverged_count := sum(bool(report.unconverged_names) for report in reports):
        text += f" On {format_count(unconverged_count, 'task')}, a model was still improving fast."
    blocks: list[Block] = [Paragraph(text)]
    if is_detailed:
        blocks.append(BulletList([f"{report.label}: {report.verdict}" for report in reports]))
    return blocks


def _build_task_description(report: TaskReport) -> list[Block]:
    task = report.task
    sizes = [
        f"{task.sizes[split]:,} {title}"
        for split, title in _SPLIT_TITLES.items()
        if split in task.sizes
    ]
    settings = [
        strip_directories(f"{key}={value}")
        for key, value in task.settings.items()
        if value not in (None, "", (), [], {})
    ]
    sentences = [
        f"{title}: {', '.join(items)}."
        for title, items in (("Examples", sizes), ("Settings", settings))
        if items
    ]
    texts = " ".join(sentences), task.note, describe_overlap(report), describe_dependence(report)
    return [Paragraph(text) for text in texts if text]


def _build_detail_blocks(report: TaskReport) -> list[Block]:
    split_blocks = build_split_blocks(report)
    if len(report.trials) == 1 or report.scored_rows.empty:
        return split_blocks
    from archsweep.report import figures, statistics
    from archsweep.stats.factors import estimate_factor_effects

    axis_blocks: list[Block] = []
    for sweep in find_sweeps(report):
        axis_blocks.append(figures.build_sweep_figure(report, sweep))
        axis_blocks += statistics.build_trend_blocks(sweep.trends, sweep.axis, sweep.score_name)
    is_large_grid = len(report.scored_rows) > MAX_SMALL_GRID_SIZE
    if is_large_grid:
        factors = estimate_factor_effects(report.scores, report.table, report.task)
        axis_blocks += statistics.build_factor_blocks(factors, report.metric)
    analysis_blocks: list[Block] = []
    if report.analysis and len(report.scored_rows) > 1:
        max_rows = 10 if is_large_grid else MAX_SMALL_GRID_SIZE
        analysis_blocks += statistics.build_analysis_blocks(
            report.analysis, report.metric.title, "configuration", max_rows
        )
        analysis_blocks += figures.build_dunn_figures(report)

    sections: dict[str, list[Block]] = {
        "Further splits": [*split_blocks, *figures.build_length_figures([report])],
        "Axes": axis_blocks,
        "Cost and training": [*figures.build_overview_figures(report)],
        "Statistics of the test scores": analysis_blocks,
    }
    blocks: list[Block] = []
    for title, section in sections.items():
        if section:
            blocks += [Heading(title, 3), *section]
    return blocks
