"""Plots each kind of figure from arrays. Importing this module imports Matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure

from archsweep.report.canvas import (
    COLORS,
    DEFAULT_PANEL_SIZE,
    MARKERS,
    PANELS_PER_ROW,
    add_legend,
    configure_scale,
    create_panels,
    format_tick,
    render_as_png,
    shorten_label,
)

type Points = tuple[np.ndarray, np.ndarray]
"""The x and the y coordinates."""

_HALF_PANEL_SIZE = (2.7, 2.5)
_SMALL_PANEL_SIZE = (1.7, 1.25)


@dataclass(frozen=True)
class SweepSeries:
    """The scores of one series along a numeric axis."""

    means: Points
    errors: np.ndarray
    """(2, means): the lengths of the error bars below and above."""
    trials: Points
    trend: Points | None = None
    trend_label: str = ""


@render_as_png
def plot_sweep(
    series_by_name: Mapping[str, SweepSeries],
    x_label: str,
    y_label: str,
    baselines: Mapping[str, float],
) -> Figure:
    """Plot trials as dots, means with error bars, and trends as dashed lines.

    Args:
        series_by_name: The series, by legend label.
        x_label: The label of the x axis.
        y_label: The label of the y axis.
        baselines: The y of each horizontal line, by legend label.
    """
    figure, [axes] = create_panels()
    x = np.unique(np.concatenate([series.means[0] for series in series_by_name.values()]))
    is_uniform = np.allclose(np.diff(x), x[1] - x[0], atol=0)
    configure_scale(axes.xaxis, x, min_log_ratio=np.inf if is_uniform else 8)
    if len(x) <= 6 or (len(x) <= 12 and is_uniform):
        axes.set_xticks(x, [format_tick(value) for value in x])
    entries: list[tuple[str, Artist]] = []
    for (name, series), color, marker in zip(series_by_name.items(), COLORS, MARKERS, strict=False):
        axes.plot(*series.trials, "o", color=color, alpha=0.3, ms=3, mew=0)
        style = marker if series.trend else f"{marker}-"
        bars = axes.errorbar(
            *series.means, series.errors, fmt=style, color=color, capsize=3, lw=1.1
        )
        entries.append((name, bars.lines[0]))
        if series.trend:
            [line] = axes.plot(*series.trend, "--", color=color, lw=1.1)
            entries.append((series.trend_label, line))
    axes.set(xlabel=shorten_label(x_label), ylabel=y_label)
    add_legend(axes, [*entries, *_add_baselines(axes, baselines).items()])
    return figure


@render_as_png
def plot_learning_curves(curves: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    """Plot `curves`: by configuration, each trial's rows of (epoch, loss, validation loss)."""
    figure, panels = create_panels(2, _HALF_PANEL_SIZE, spacing=0.55)
    rows = np.concatenate([curve for trials in curves.values() for curve in trials])
    entries: dict[str, Artist] = {}
    panels[1].sharey(panels[0])
    configure_scale(panels[0].yaxis, rows[:, 1:].ravel())
    for axes, column, title in ((panels[0], 1, "Training"), (panels[1], 2, "Validation")):
        configure_scale(axes.xaxis, rows[:, 0], min_log_ratio=np.inf)
        for index, (name, trials) in enumerate(curves.items()):
            # One line with NaN separators renders much faster than a line for each trial.
            joined = np.concatenate([np.vstack([curve, [np.nan] * 3]) for curve in trials])
            [entries[name]] = axes.plot(
                joined[:, 0],
                joined[:, column],
                color=COLORS[index],
                lw=1 if len(trials) > 1 else 1.4,
                alpha=0.8,
                zorder=2 + 1 / (index + 1),
            )
        axes.set(xlabel="Epoch", title=title)
    panels[0].set_ylabel("Loss")
    add_legend(panels[1], entries.items())
    return figure


@render_as_png
def plot_confusion_matrix(counts: np.ndarray) -> Figure:
    """Plot `counts`, indexed by [true, predicted], shaded by their fraction of the true class."""
    figure, [axes] = create_panels(size=(2.2, 2.2))
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(fractions, cmap="Blues", vmin=-0.1, vmax=1, edgecolor="white")
    for (row, column), fraction in np.ndenumerate(fractions):
        text = f"{counts[row, column]:,.0f}\n{fraction:.1%}"
        _annotate_cell(axes, row, column, text, is_dark=fraction > 0.55, font_size=10)
    _label_heatmap(axes, ["0", "1"], ["0", "1"])
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


@render_as_png
def plot_p_values(names: Sequence[str], p_values: np.ndarray, axis_label: str) -> Figure:
    """Plot the lower triangle of `p_values`, with `names` and `axis_label` on both axes."""
    side = max(2.2, 0.4 * (len(names) - 1))
    figure, [axes] = create_panels(size=(side, side))
    triangle = np.ma.masked_array(p_values, ~np.tri(len(p_values), k=-1, dtype=bool))[1:, :-1]
    colormap = ListedColormap(["#08519c", "#4292c6", "#b3d3ea", "#e4e4e4"])
    bounds = [0, 0.001, 0.01, 0.05, 1]
    mesh = axes.pcolormesh(triangle, cmap=colormap, norm=BoundaryNorm(bounds, 4), edgecolor="white")
    for (row, column), value in np.ma.ndenumerate(triangle):
        text = "<.001" if value < 0.001 else f"{value:.3f}".removesuffix(".000").lstrip("0")
        _annotate_cell(axes, row, column, text, is_dark=value < 0.01, font_size=7)
    labels = [shorten_label(name, 28) for name in names]
    _label_heatmap(axes, labels[1:], labels[:-1])
    axes.set(xlabel=shorten_label(axis_label), ylabel=shorten_label(axis_label))
    colorbar_axes = axes.inset_axes((1.04, 0.4, 0.13 / side, 0.6))
    colorbar = figure.colorbar(mesh, colorbar_axes, label="Adjusted p")
    colorbar.set_ticks(bounds, labels=[f"{bound:g}" for bound in bounds])
    return figure


@render_as_png
def plot_scatter(
    groups: Mapping[str, Points],
    x_label: str,
    y_label: str,
    baselines: Mapping[str, float],
    pareto_front: Points,
) -> Figure:
    """Plot each of `groups` in one color, and `pareto_front` as a step line.

    `x_label`, `y_label` and `baselines` are as in `plot_sweep`.
    """
    figure, [axes] = create_panels()
    all_x = np.concatenate([x for x, _ in groups.values()])
    configure_scale(axes.xaxis, all_x, min_log_ratio=15)
    is_dense = len(all_x) > 100
    size, alpha = (3, 0.6) if is_dense else (6, 1.0)
    entries: dict[str, Artist] = {}
    for index, (name, (x, y)) in enumerate(groups.items()):
        marker = "o" if is_dense else MARKERS[(index + index // len(COLORS)) % len(MARKERS)]
        [entries[name]] = axes.plot(
            x,
            y,
            marker,
            color=COLORS[index % len(COLORS)],
            ms=size + 3 if marker == "*" else size,
            mew=0,
            alpha=alpha,
            zorder=2 + 1 / (len(x) + 1),
        )
    [entries["Pareto front"]] = axes.step(
        *pareto_front, "o-", where="post", color="#222222", lw=0.9, ms=size + 4, mfc="none", mew=0.7
    )
    axes.set(xlabel=x_label, ylabel=y_label)
    add_legend(axes, (entries | _add_baselines(axes, baselines)).items())
    return figure


@render_as_png
def plot_lines(
    lines_by_task: Mapping[str, Mapping[str, Points]],
    x_label: str,
    y_labels: Mapping[str, str],
    marker_positions: Mapping[str, Mapping[str, Sequence[float]]] | None = None,
) -> Figure:
    """Plot a panel for each task. Lines with the same name have the same style in every panel.

    Args:
        lines_by_task: By task, then by name: the points of a line.
        x_label: The label of the x axes.
        y_labels: The label of the y axis, by task.
        marker_positions: By task, then by name: the x of a dot and of a triangle on the line.
            By default, every point has a marker.
    """
    task_count = len(lines_by_task)
    size = {1: DEFAULT_PANEL_SIZE, 2: _HALF_PANEL_SIZE}.get(task_count, _SMALL_PANEL_SIZE)
    marker_size = 3 if task_count > 2 else 4.5
    figure, panels = create_panels(task_count, size, spacing=0.65)
    names = list(dict.fromkeys(name for lines in lines_by_task.values() for name in lines))
    entries: dict[str, Artist] = {}
    first_task = next(iter(lines_by_task))
    for index, (axes, (task, lines)) in enumerate(zip(panels, lines_by_task.items(), strict=True)):
        configure_scale(axes.xaxis, np.concatenate([x for x, _ in lines.values()]), min_log_ratio=8)
        if marker_positions is not None:
            configure_scale(axes.yaxis, np.concatenate([y for _, y in lines.values()]))
        elif index and y_labels[task] == y_labels[first_task]:
            axes.sharey(panels[0])
        for name, (x, y) in lines.items():
            cycle_index, color_index = divmod(names.index(name), len(COLORS))
            color, line_style = COLORS[color_index], ("-", "--", ":")[cycle_index % 3]
            marker = MARKERS[color_index] if marker_positions is None else ""
            [entries[name]] = axes.plot(x, y, marker + line_style, color=color, ms=marker_size)
            positions = (marker_positions or {}).get(task, {}).get(name, ())
            for position, marker in zip(positions, "ov", strict=False):
                height = np.interp(position, x, y)
                axes.plot(position, height, marker, color=color, ms=7, mec="white")
        if task_count > 1:
            axes.set_title(shorten_label(task, 28))
        if index + PANELS_PER_ROW >= task_count:
            axes.set_xlabel(x_label)
        if index % PANELS_PER_ROW == 0 or len(set(y_labels.values())) > 1:
            axes.set_ylabel(y_labels[task])
    add_legend(panels[:PANELS_PER_ROW][-1], entries.items())
    return figure


def _add_baselines(axes: Axes, baselines: Mapping[str, float]) -> dict[str, Artist]:
    styles = cycle([":", "-.", (0, (6, 3)), (0, (3, 1, 1, 1, 1, 1))])
    return {
        name: axes.axhline(value, color="#666666", lw=0.9, ls=next(styles), zorder=1)
        for name, value in baselines.items()
    }


def _annotate_cell(
    axes: Axes, row: int, column: int, text: str, is_dark: bool, font_size: int
) -> None:
    color = "white" if is_dark else "black"
    axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color, size=font_size)


def _label_heatmap(axes: Axes, row_labels: Sequence[str], column_labels: Sequence[str]) -> None:
    x = np.arange(len(column_labels)) + 0.5
    if max(map(len, column_labels)) > 4:
        axes.set_xticks(x, column_labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(x, column_labels)
    axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels)
    axes.invert_yaxis()
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
