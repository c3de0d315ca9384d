"""Selects the informative figures for a task, and prepares their data."""

import re

import numpy as np
import pandas as pd

from archsweep.core.metrics import Metric
from archsweep.core.trial_result import TimeBasis, TrialStatus
from archsweep.report import charts
from archsweep.report.document import Figure
from archsweep.report.formatting import capitalize_first, format_count
from archsweep.report.frames import get_floats, list_distinct_strings
from archsweep.report.statistics import MAX_MATRIX_GROUPS
from archsweep.report.sweeps import Sweep
from archsweep.report.task_report import MAX_SMALL_GRID_SIZE, TaskReport
from archsweep.stats.intervals import ALPHA
from archsweep.stats.trends import Trend

_MAX_CURVE_CONFIGURATIONS = 4
_MAX_CURVE_TRIALS = 3
_MAX_LEGEND_CONFIGURATIONS = 12
_MAX_SERIES_WITH_TRENDS = 3
_MAX_LENGTH_PANELS = 24
_MAX_LENGTH_LINES = 8
_MAX_BASELINES = 4


def build_overview_figures(report: TaskReport) -> list[Figure]:
    """Return the cost figures, the learning curves and the confusion matrix of `report`."""
    if report.scored_rows.empty:
        return []
    return [
        *_build_cost_figures(report),
        *_build_curve_figures(report),
        *_build_confusion_figures(report),
    ]


def build_sweep_figure(report: TaskReport, sweep: Sweep) -> Figure:
    """Return the figure of the scores of `report` along the axis of `sweep`."""
    show_trends = len(sweep.series) <= _MAX_SERIES_WITH_TRENDS
    series = {
        name: _build_sweep_series(rows, sweep.trends[name] if show_trends else [], report.metric)
        for name, rows in sweep.series.items()
    }
    y_label = capitalize_first(sweep.score_name)
    caption = f"{y_label} against {sweep.axis}: each trial, and the mean with one SD."
    if any(item.trend for item in series.values()):
        caption += " A dashed line is a fitted trend."
    if sweep.omitted_count:
        total_count = len(series) + sweep.omitted_count
        caption += f" The best {len(series)} of {total_count} series are drawn."
    baselines = _select_baselines(report, sweep.split, pd.concat(sweep.series.values())["y"])
    png = charts.plot_sweep(series, sweep.axis, y_label, baselines)
    return _create_figure(report, f"by-{sweep.axis}", caption, png)


def _build_sweep_series(
    rows: pd.DataFrame, trends: list[Trend], metric: Metric
) -> charts.SweepSeries:
    summary = rows.groupby("x")["y"].agg(["mean", "std"])
    x = summary.index.to_numpy()
    bounds = metric.get_bounds(rows["y"].min(), rows["y"].max())
    curve, label = None, ""
    # Plot the simplest trend whose R² is close to the best, and at least 0.7.
    min_r_squared = max([0.75, *(trend.r_squared for trend in trends)]) - 0.05
    candidates = [trend for trend in trends if trend.r_squared >= min_r_squared]
    if candidates and len(x) > 4:
        trend = min(candidates, key=lambda candidate: len(candidate.coefficients))
        curve_x = (np.geomspace if x[0] > 0 else np.linspace)(x[0], x[-1], 200)
        curve_y, padding = trend(curve_x).clip(*bounds), 0.1 * np.ptp(rows["y"].to_numpy())
        is_visible = (curve_y >= rows["y"].min() - padding) & (curve_y <= rows["y"].max() + padding)
        curve = curve_x, np.where(is_visible, curve_y, np.nan)
        label = f"{trend.kind}, R² = {trend.r_squared:.2f}"
    means, sds = summary.to_numpy().T
    errors = np.abs(np.clip([means - sds, means + sds], *bounds) - means)
    return charts.SweepSeries((x, means), errors, _get_points(rows, "x", "y"), curve, label)


def build_dunn_figures(report: TaskReport) -> list[Figure]:
    """Return the heatmap of Dunn's test for `report`, if it is small and some pair differs."""
    dunn = report.analysis.tests.dunn if report.analysis else None
    if dunn is None or dunn.p is None or not 3 < len(dunn.p) <= MAX_MATRIX_GROUPS:
        return []
    if dunn.p.min(axis=None) >= ALPHA:
        return []
    rows = report.table.set_index("configuration").loc[dunn.p.index]
    names, axis_label = pd.Series(rows.index, rows.index), ""
    for axis in report.task.axes:
        # An axis that identifies every configuration makes shorter tick labels.
        if axis in rows and rows[axis].notna().all() and rows[axis].is_unique:
            names, axis_label = rows[axis].sort_values(), axis
            break
    labels = [f"{name:g}" if isinstance(name, float) else str(name) for name in names]
    png = charts.plot_p_values(labels, dunn.p.loc[names.index, names.index].values, axis_label)
    caption = f"Dunn's test on test {report.metric.title}. Blue pairs differ."
    return [_create_figure(report, "dunn", caption, png)]


def build_length_figures(reports: list[TaskReport]) -> list[Figure]:
    """Return a figure with a panel for each of `reports` that has several test lengths, if any."""
    lines_by_task, y_labels = {}, {}
    for report in reports[:_MAX_LENGTH_PANELS]:
        scores = report.get_length_scores()
        if scores.shape[1] > 1:
            means = report.group_by_configuration(scores).mean().dropna(how="all")
            lengths = means.columns.to_numpy(float)
            lines_by_task[report.label] = {
                name: (lengths, row.to_numpy())
                for name, row in means.head(_MAX_LENGTH_LINES).iterrows()
            }
            y_labels[report.label] = capitalize_first(report.metric.title)
    if not lines_by_task:
        return []
    caption = "The mean score on fresh inputs of each length."
    png = charts.plot_lines(lines_by_task, "Length", y_labels)
    if len(reports) == 1:
        return [_create_figure(reports[0], "by-length", caption, png)]
    return [Figure("by-length", caption, png)]


def _build_cost_figures(report: TaskReport) -> list[Figure]:
    rows = report.scored_rows
    # Fractions of a cohort's time, and times of two engines, are not comparable. The parameter
    # count is then the only cost.
    has_comparable_times = (
        list_distinct_strings(rows, "time_basis") == [TimeBasis.MEASURED]
        and len(list_distinct_strings(rows, "engine")) < 2
    )
    costs = []
    if len(rows) > MAX_SMALL_GRID_SIZE or not has_comparable_times:
        costs.append(("parameters", "all-nets", "Parameters"))
    if has_comparable_times:
        costs.append(("train_seconds", "cost", "Training seconds"))
    y_column, y_label = report.test_column, f"Test {report.metric.title}"
    figures = []
    for x_column, suffix, x_label in costs:
        if len(rows) < 3 or get_floats(rows, x_column).nunique() < 2:
            continue
        by_cost = rows.dropna(subset=x_column).sort_values([x_column, "rank"])
        pareto_rows = by_cost[by_cost["rank"] == by_cost["rank"].cummin()]
        png = charts.plot_scatter(
            _group_points(report, x_column, y_column),
            x_label,
            y_label,
            _select_baselines(report, "test", rows[y_column]),
            _get_points(pareto_rows, x_column, y_column),
        )
        caption = (
            f"{y_label} against {x_label.lower()}, for all {len(rows):,} configurations. On the "
            "Pareto front are those that nothing cheaper beats on validation data."
        )
        figures.append(_create_figure(report, suffix, caption, png))
    return figures


def _build_curve_figures(report: TaskReport) -> list[Figure]:
    trials, all_curves = report.ranking.trials, report.results.curves
    if all_curves.empty:
        return []
    names = report.scored_rows["configuration"].head(_MAX_CURVE_CONFIGURATIONS)
    trials = trials[trials["configuration"].isin(names) & (trials["status"] == TrialStatus.OK)]
    trials = trials.groupby("configuration").head(_MAX_CURVE_TRIALS)
    rows = all_curves[all_curves["trial"].isin(trials["trial"])].sort_values("epoch")
    if rows["epoch"].nunique() < 3:
        return []
    rows_by_trial = dict(list(rows.groupby("trial")[["epoch", "loss", "val_loss"]]))
    curves: dict[str, list[np.ndarray]] = {}
    for key, name in zip(trials["trial"], trials["configuration"], strict=True):
        if key in rows_by_trial:
            curves.setdefault(name, []).append(rows_by_trial[key].to_numpy(float))
    subject = f"the best {len(curves)} configurations" if len(curves) > 1 else next(iter(curves))
    caption = (
        f"Learning curves of {subject}, with a line for each of up to {_MAX_CURVE_TRIALS} trials."
    )
    return [_create_figure(report, "curves", caption, charts.plot_learning_curves(curves))]


def _build_confusion_figures(report: TaskReport) -> list[Figure]:
    trials, leader = report.ranking.trials, report.ranking.leader
    counts = trials[trials["configuration"] == leader].reindex(columns=["tn", "fp", "fn", "tp"])
    counts = counts.dropna()
    if report.task.kind != "label" or counts.empty:
        return []
    png = charts.plot_confusion_matrix(counts.mean().to_numpy(float).reshape(2, 2))
    caption = (
        f"Test examples of {leader}, as the mean of {format_count(len(counts), 'trial')}, "
        "with their share of the true label."
    )
    return [_create_figure(report, "confusion", caption, png)]


def _group_points(report: TaskReport, x_column: str, y_column: str) -> dict[str, charts.Points]:
    """Group the points by configuration if there are few, and otherwise by model and depth."""
    rows = report.scored_rows
    is_large = len(rows) > _MAX_LEGEND_CONFIGURATIONS
    names = rows["model" if is_large else "configuration"]
    if is_large and "hidden" in rows:
        suffixes = {
            cell: f", {format_count(len(widths), 'hidden layer')}"
            for cell, widths in report.task.list_values.get("hidden", {}).items()
        }
        names = names + [suffixes.get(cell, "") for cell in rows["hidden"].tolist()]
    groups = rows.groupby(names, sort=is_large)
    return {name: _get_points(group, x_column, y_column) for name, group in groups}


def _select_baselines(report: TaskReport, split: str, plotted: pd.Series) -> dict[str, float]:
    """Return the baselines that are close enough to `plotted` not to compress the y axis."""
    scores = report.get_baseline_scores(report.test_column, split)
    padding = 0.75 * (plotted.max() - plotted.min())
    is_close = scores.between(plotted.min() - padding, plotted.max() + padding)
    return scores[is_close].head(_MAX_BASELINES).to_dict()


def _get_points(rows: pd.DataFrame, x_column: str, y_column: str) -> charts.Points:
    return rows[x_column].to_numpy(float), rows[y_column].to_numpy(float)


def _create_figure(report: TaskReport, suffix: str, caption: str, png: bytes) -> Figure:
    # The task's number distinguishes labels that differ only in punctuation or case.
    number = list(report.results.tasks).index(report.label) + 1
    name = re.sub(r"[^a-z0-9]+", "-", f"{number}-{report.label[:40]}-{suffix[:60]}".lower())
    return Figure(name, caption, png)
