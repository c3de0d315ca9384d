"""Selects the scores that a claim is evaluated on."""

from dataclasses import replace

import pandas as pd

from archsweep.core.metadata import BaselineRole
from archsweep.core.report_settings import Selector, Value
from archsweep.core.results import Results
from archsweep.core.trial_result import UNSUCCESSFUL_STATUSES, TrialStatus
from archsweep.stats.axis_values import format_axis_value
from archsweep.stats.factors import derive_layout_columns
from archsweep.stats.ranking import Ranking, penalize_unsuccessful, rank_configurations
from archsweep.stats.score_matrix import (
    compute_test_ratio,
    drop_incomplete,
    get_sign,
    pivot_by_seed,
)
from archsweep.utils.errors import InputError, resolve_name

_SCORE_COLUMN = "claimed score"
_MAX_LISTED_VALUES = 3


class ClaimData:
    """The trials of one task, with their scores on one metric and split.

    The constructor and the methods raise InputError if the results lack the requested data,
    or if the metric's direction is unknown.

    Args:
        results: The results of the study.
        task_label: A key of `results.tasks`.
        metric_name: The claim's metric, or None for the task's ranking metric.
        split: "test", "val", "train", or the name of a further split.
    """

    def __init__(
        self, results: Results, task_label: str, metric_name: str | None, split: str
    ) -> None:
        task = results.tasks[task_label]
        self._task, self._split = task, split
        self.metric_name = (metric_name or task.rank_by).lower()
        trials = results.trials[results.trials["task"] == task_label].reset_index(drop=True)
        if trials.empty:
            raise InputError(f"no trial of task {task_label!r} has finished")
        if split in ("test", "val", "train"):
            column = self.metric_name if split == "test" else f"{split}_{self.metric_name}"
            numeric_columns = trials.infer_objects().select_dtypes("number").columns
            scores = trials[resolve_name(column, numeric_columns, "metric")]
        else:
            scores_by_trial = self._filter_scores(results.scores).groupby("trial")["value"].first()
            scores = trials["trial"].map(scores_by_trial)
        if scores.isna().all():
            raise InputError(f"no trial has {self.metric_name} on the split {split!r}")
        self.metric = task.get_metric(self.metric_name)
        self.sign = get_sign(self.metric)
        layout = derive_layout_columns(trials, [*task.axes, *task.tuned], task.list_values)
        trials = layout.combine_first(trials) if len(layout.columns) else trials
        scores = penalize_unsuccessful(scores, trials["status"], self.metric)
        self._trials = trials.assign(**{_SCORE_COLUMN: scores})
        self._baselines = results.baselines[results.baselines["task"] == task_label]
        matrix = pivot_by_seed(self._trials, _SCORE_COLUMN, self.metric)
        self.test_ratio, self.bounds = compute_test_ratio(trials, task), matrix.bounds
        self.difference_bounds = -matrix.max_difference, matrix.max_difference
        self.unsuccessful_rows: set[int] = set()
        """The diverged and failed trials among those that `rank_trials` has returned."""
        self.notes: list[str] = []

    def match_trials(self, selector: Selector) -> pd.Series:
        """Return a mask of the trials that have one of the `selector` values in every column."""
        mask = pd.Series(True, self._trials.index)
        for name, accepted in selector.items():
            column = self._resolve_column(name)
            cells = self._trials[column].map(_normalize_cell)
            values = accepted if isinstance(accepted, list) else [accepted]
            accepted_cells = [self._get_cell(column, value) for value in values]
            if missing := sorted(set(accepted_cells) - set(cells)):
                note = f"no trial has {name} = {', '.join(missing[:_MAX_LISTED_VALUES])}"
                if len(missing) > _MAX_LISTED_VALUES:
                    note += f" and {len(missing) - _MAX_LISTED_VALUES} more"
                self.notes.append(note)
            mask &= cells.isin(accepted_cells)
        return mask

    def rank_trials(self, mask: pd.Series, best_only: bool = False) -> pd.DataFrame:
        """Return the trials in `mask` in rank order, each configuration at its tuned value.

        With `best_only`, return only those of the best configuration on validation data.
        """
        # Penalties come from the entire task, so that a subset does not set its own worst score.
        trials = self._trials.assign(row=self._trials.index)
        validation_column, statuses = f"val_{self._task.rank_by}", trials["status"]
        if validation_column in trials:
            trials[validation_column] = penalize_unsuccessful(
                trials[validation_column], statuses, self._task.ranking_metric
            )
            trials["status"] = statuses.mask(statuses.isin(UNSUCCESSFUL_STATUSES), TrialStatus.OK)
        columns = ["row", "configuration", "tuned", "status", validation_column]
        order = self._rank(trials.loc[mask, trials.columns.isin(columns)]).trials["row"]
        trials = self._trials.loc[order].dropna(subset=_SCORE_COLUMN)
        if trials.empty:
            raise InputError(f"no selected trial has a score for {self.metric_name}")
        if best_only and trials["configuration"].nunique() > 1:
            best = trials["configuration"].iloc[0]
            trials = trials[trials["configuration"] == best]
            self.notes.append(f"picked on validation data: {best}")
        self.unsuccessful_rows.update(trials.index[trials["status"].isin(UNSUCCESSFUL_STATUSES)])
        return trials

    def pivot_trials(self, trials: pd.DataFrame, column: str = _SCORE_COLUMN) -> pd.DataFrame:
        """Return `column` of `trials`, by default the claim's score, as (seeds, configurations)."""
        return pivot_by_seed(trials, column, test_ratio=self.test_ratio).values

    def average_configurations(self, trials: pd.DataFrame) -> pd.Series:
        """Return the mean score of the configurations in `trials`, for each seed."""
        return drop_incomplete(self.pivot_trials(trials)).mean(axis=1)

    def get_best_seed_score(self, trials: pd.DataFrame) -> float:
        """Return the score of the seed in `trials` that is best on validation data."""
        seeds = trials.assign(configuration=trials["seed"].astype(str), tuned="")
        best = self._rank(seeds).table["configuration"].iloc[0]
        return float(seeds.loc[seeds["configuration"] == best, _SCORE_COLUMN].mean())

    def pivot_baselines(self, index: pd.MultiIndex) -> pd.DataFrame:
        """Return the baselines' scores as (seeds, baselines), for the seeds and folds `index`."""
        is_baseline = self._baselines["role"] == BaselineRole.BASELINE
        rows = self._filter_scores(self._baselines[is_baseline])
        if rows.empty:
            raise InputError(f"no baseline has {self.metric_name} on the split {self._split!r}")
        table = rows.pivot_table("value", "seed", "name")
        return table.reindex(index.get_level_values("seed")).set_axis(index)

    def require_numeric_column(self, name: str) -> str:
        """Convert the column `name` to floats, and return its exact name."""
        column = self._resolve_column(name)
        try:
            self._trials[column] = pd.to_numeric(self._trials[column]).astype(float)
        except TypeError, ValueError:
            raise InputError(f"the column {column!r} is not numeric") from None
        return column

    def _rank(self, trials: pd.DataFrame) -> Ranking:
        return rank_configurations(trials, replace(self._task, axes=[], tuned=[]))

    def _filter_scores(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[(rows["split"] == self._split) & (rows["metric"] == self.metric_name)]

    def _resolve_column(self, name: str) -> str:
        return resolve_name(name, self._trials.columns.drop(_SCORE_COLUMN), "column")

    def _get_cell(self, column: str, value: Value | list[int]) -> str:
        """Return the normalized text that `column` holds for the selector's `value`."""
        if not isinstance(value, list):
            return _normalize_cell(value)
        for cell, items in self._task.list_values.get(column, {}).items():
            if items == value:
                return _normalize_cell(cell)
        return "-".join(map(str, value))  # for the note that no trial has it


def _normalize_cell(value: object) -> str:
    return format_axis_value(value).casefold()
