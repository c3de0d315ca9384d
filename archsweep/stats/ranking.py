"""Aggregates the trials of one task to one row for each configuration, in validation order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import STANDARD_METRICS, Metric, strip_split_prefix
from archsweep.core.trial_result import UNSUCCESSFUL_STATUSES, TrialStatus

_LABEL_COLUMNS = ("model", "architecture", "structure", "time_basis", "engine")
_COST_COLUMNS = (
    "parameters",
    "flops",
    "epochs",
    "train_seconds",
    "compile_seconds",
    "dead_outputs",
)


@dataclass(frozen=True)
class Ranking:
    """The result of `rank_configurations`."""

    table: pd.DataFrame
    """One row for each configuration, best first.

    The columns are `rank`, `configuration`, the `_LABEL_COLUMNS`, `tuned` and the axes; `at_edge`
    (a tuned number is at a bound of its range); `trial_count`, `unsuccessful_count` and `stopped`;
    and the mean of each score and cost, with its SD as `f1_sd` and so on.
    """
    trials: pd.DataFrame
    """The input of the statistics, in rank order: the trials at each configuration's selected
    tuned value, without stopped configurations, and after `penalize_unsuccessful`."""

    @property
    def leader(self) -> str | None:
        """The best configuration, or None if no trial has a score."""
        successful = self.trials[self.trials["status"] == TrialStatus.OK]
        return successful["configuration"].iloc[0] if len(successful) else None


def penalize_unsuccessful(scores: pd.Series, statuses: pd.Series, metric: Metric) -> pd.Series:
    """Return `scores` with a penalty score where `statuses` is diverged or failed.

    The penalty is 0 if `metric` is a fraction, and otherwise the score of the worst trial.
    """
    scores = scores.astype(float).where(statuses == TrialStatus.OK)
    scores = scores.replace([np.inf, -np.inf], np.nan)
    penalty = scores.max() if metric.lower_is_better else scores.min()
    if metric.is_fraction and scores.notna().any():
        penalty = 0.0
    return scores.mask(statuses.isin(UNSUCCESSFUL_STATUSES), penalty)


def rank_configurations(trials: pd.DataFrame, task: TaskMetadata) -> Ranking:
    """Rank the configurations in `trials` by their mean validation score on `task.rank_by`."""
    axes = [*task.axes, *task.tuned]
    metric_names = {*STANDARD_METRICS, task.rank_by}
    score_columns = [
        name for name in trials if strip_split_prefix(name) in metric_names and name not in axes
    ]
    trials = trials.reset_index(drop=True)
    penalized = {
        name: penalize_unsuccessful(trials[name], trials["status"], task.get_metric(name))
        for name in score_columns
    }
    trials = trials.assign(
        **penalized, tuned=trials["tuned"].fillna("") if "tuned" in trials else ""
    )
    table = _sort_candidates(trials, task).drop_duplicates("configuration")
    table = table.set_index("configuration")
    selected = trials[trials["tuned"] == trials["configuration"].map(table["tuned"])]

    label_columns = [name for name in dict.fromkeys([*_LABEL_COLUMNS, *axes]) if name in selected]
    table = table.join(selected.groupby("configuration", sort=False)[label_columns].first())
    averaged_columns = [
        name for name in (*score_columns, *_COST_COLUMNS) if name in selected and name not in table
    ]
    values = selected[averaged_columns].astype(float)
    values.loc[~selected["configuration"].map(table["has_score"]), score_columns] = np.nan
    groups = values.groupby(selected["configuration"])
    table = table.join(groups.mean()).join(groups.std().add_suffix("_sd"))

    table["at_edge"] = False
    for axis in task.tuned:
        if axis in trials:
            table["at_edge"] |= _is_at_range_bound(table, trials, axis)

    table = table.drop(columns="has_score").reset_index()
    table.insert(0, "rank", range(1, len(table) + 1))
    ranks = table[~table["stopped"]].set_index("configuration")["rank"]
    order = selected["configuration"].map(ranks).dropna().sort_values(kind="stable")
    return Ranking(table, selected.loc[order.index])


def _sort_candidates(trials: pd.DataFrame, task: TaskMetadata) -> pd.DataFrame:
    """Return one row for each pair of configuration and tuned value, best first."""
    missing = pd.Series(np.nan, trials.index)
    table = (
        trials.assign(
            successful=trials["status"] == TrialStatus.OK,
            unsuccessful=trials["status"].isin(UNSUCCESSFUL_STATUSES),
            stopped=trials["status"] == TrialStatus.STOPPED,
            error=task.ranking_metric.to_error(trials.get(f"val_{task.rank_by}", missing)),
            tie_breaker=trials.get("val_loss", missing),
        )
        .groupby(["configuration", "tuned"])
        .agg(
            trial_count=("successful", "size"),
            has_score=("successful", "any"),
            unsuccessful_count=("unsuccessful", "sum"),
            stopped=("stopped", "any"),
            error=("error", "mean"),
            tie_breaker=("tie_breaker", "mean"),
        )
    )
    keys = ["stopped", "has_score", "error", "unsuccessful_count", "tie_breaker"]
    table = table.sort_values(keys, ascending=[key != "has_score" for key in keys], kind="stable")
    return table.drop(columns=["error", "tie_breaker"]).reset_index()


def _is_at_range_bound(table: pd.DataFrame, trials: pd.DataFrame, axis: str) -> pd.Series:
    """Return True for each configuration whose selected `axis` value is its minimum or maximum."""
    candidates = pd.to_numeric(trials[axis], errors="coerce").groupby(trials["configuration"])
    bounds = candidates.agg(["min", "max"]).reindex(table.index)
    selected = pd.to_numeric(table[axis], errors="coerce")
    return bounds.eq(selected, axis=0).any(axis=1) & (bounds["min"] < bounds["max"])
