"""The report of `archsweep lr-find`."""

import pandas as pd

from archsweep.report import charts
from archsweep.report.csv_files import render_csv
from archsweep.report.document import Block, Column, Figure, Heading, Paragraph, Table
from archsweep.report.formatting import build_numeric_column, format_number
from archsweep.report.markdown import render_markdown

_MAX_PLOTTED_CONFIGURATIONS = 16


def render_range_test(curves: pd.DataFrame, suggestions: pd.DataFrame) -> dict[str, bytes]:
    """Return lr-find.md, lr-find.csv and the figure, by relative path.

    Args:
        curves: The columns task, configuration, learning_rate and (smoothed) loss.
        suggestions: The columns task and configuration, and the learning rates steepest and lowest.
    """
    columns = [
        Column("Task", list(suggestions["task"])),
        Column("Configuration", list(suggestions["configuration"])),
        build_numeric_column("Steepest descent", suggestions["steepest"], format_number),
        build_numeric_column("Lowest loss", suggestions["lowest"], format_number),
    ]
    blocks: list[Block] = [
        Heading("Learning-rate range test", 1),
        Paragraph(
            "The rate grows exponentially from batch to batch. Start from the rate at which the "
            "smoothed training loss falls fastest. At the lowest loss, it is usually too high."
        ),
        Table(columns),
    ]
    files = {"lr-find.csv": render_csv(curves)}
    if len(curves):
        figure = _build_figure(curves, suggestions)
        blocks.append(figure)
        files[figure.path] = figure.png
    return files | {"lr-find.md": render_markdown(blocks).encode()}


def _build_figure(curves: pd.DataFrame, suggestions: pd.DataFrame) -> Figure:
    names = curves["configuration"].unique()
    plotted = curves[curves["configuration"].isin(names[:_MAX_PLOTTED_CONFIGURATIONS])]
    lines_by_task: dict[str, dict[str, charts.Points]] = {}
    for (task, name), curve in plotted.groupby(["task", "configuration"], sort=False):
        points = curve["learning_rate"].to_numpy(float), curve["loss"].to_numpy(float)
        lines_by_task.setdefault(task, {})[name] = points
    marker_positions: dict[str, dict[str, list[float]]] = {}
    for row in suggestions.astype({"steepest": float, "lowest": float}).itertuples():
        marker_positions.setdefault(row.task, {})[row.configuration] = [row.steepest, row.lowest]
    caption = "Loss against the rate. A dot marks the steepest descent, a triangle the lowest loss."
    if len(names) > _MAX_PLOTTED_CONFIGURATIONS:
        caption += (
            f" The first {_MAX_PLOTTED_CONFIGURATIONS} configurations are drawn; "
            "lr-find.csv has all."
        )
    y_labels = dict.fromkeys(lines_by_task, "Smoothed loss")
    png = charts.plot_lines(lines_by_task, "Learning rate", y_labels, marker_positions)
    return Figure("range-test", caption, png)
