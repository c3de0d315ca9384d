"""Finds the series of trials along each numeric axis of a task."""

import re
from dataclasses import dataclass

import pandas as pd

from archsweep.core.trial_result import TrialStatus
from archsweep.report.task_report import TaskReport
from archsweep.stats.ranking import penalize_unsuccessful
from archsweep.stats.trends import Trend, fit_trends

_MAX_AXES = 4
_MAX_SERIES = 6


@dataclass(frozen=True)
class Sweep:
    """The scores along one numeric axis."""

    axis: str
    split: str
    """The split: test, or val for a tuned axis, whose rejected values show no test score."""
    score_name: str
    series: dict[str, pd.DataFrame]
    """Trials, in the columns x and y. Within a series, only the axis and the seed differ."""
    trends: dict[str, list[Trend]]
    omitted_count: int
    """The count of series beyond `_MAX_SERIES`."""


def find_sweeps(report: TaskReport) -> list[Sweep]:
    """Return a sweep for each of the first numeric axes of `report`."""
    sweeps = [_find_sweep(report, axis) for axis in [*report.task.axes, *report.task.tuned]]
    return [sweep for sweep in sweeps if sweep][:_MAX_AXES]


def _find_sweep(report: TaskReport, axis: str) -> Sweep | None:
    is_tuned = axis in report.task.tuned
    if is_tuned:
        trials = report.trials[report.trials["status"] != TrialStatus.STOPPED]
        column, split, split_title = report.validation_column, "val", "validation"
    else:
        trials = report.ranking.trials
        column, split, split_title = report.test_column, "test", "test"
    if axis not in trials or report.scored_rows.empty:
        return None
    values = trials[axis].dropna().infer_objects()
    if values.dtype.kind not in "iuf" or values.nunique() < 2:
        return None
    trials = trials.loc[values.index]
    scores = penalize_unsuccessful(trials[column], trials["status"], report.metric)
    rows = pd.DataFrame({"x": values, "y": scores})
    rows["rank"] = trials["configuration"].map(report.table.set_index("configuration")["rank"])
    names = trials["configuration"] + " " + trials["tuned"] if is_tuned else trials["configuration"]
    rows["series"] = names.map({name: _remove_setting(name, axis) for name in names.unique()})
    rows = rows.dropna().astype({"x": float})

    groups = rows.groupby("series")
    best_ranks = groups["rank"].min()[groups["x"].nunique() > 1].sort_values(kind="stable")
    if best_ranks.empty:
        return None
    series = {name: groups.get_group(name) for name in best_ranks.index[:_MAX_SERIES]}
    trends: dict[str, list[Trend]] = {name: [] for name in series}
    for name, points in series.items():
        if points["x"].nunique() > 3:
            trends[name] = fit_trends(points["x"], points["y"], report.metric.lower_is_better)
    score_name = f"{split_title} {report.metric.title}"
    return Sweep(axis, split, score_name, series, trends, len(best_ranks) - len(series))


def _remove_setting(name: str, axis: str) -> str:
    """Remove `axis` from `name`: gru(layers=2, units=8) without layers is gru(units=8)."""
    key = re.escape(axis.rpartition(".")[2])
    name = re.sub(rf"(?<!\w)(?:\w+\.)*{key}=[^\s,)\]]+(?:, ?)?", "", name)
    name = re.sub(r"\(\)|\[\]|,? ?(?=[)\]])", "", name)
    return " ".join(name.split()).strip(",/ ")
