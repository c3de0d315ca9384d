"""One task's ranked results: the input of every section of its leaderboard."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import Metric
from archsweep.core.report_settings import ReportSettings
from archsweep.core.results import Results
from archsweep.report.caveats import describe_better_baseline, describe_unconverged
from archsweep.report.formatting import format_score
from archsweep.stats.convergence import find_unconverged
from archsweep.stats.ranking import Ranking, penalize_unsuccessful, rank_configurations
from archsweep.stats.score_matrix import ScoreMatrix, compute_test_ratio, pivot_by_seed
from archsweep.utils.errors import InputError

if TYPE_CHECKING:
    from archsweep.stats.analysis import Analysis

MAX_SMALL_GRID_SIZE = 20
"""A grid with more configurations is reported by factor instead of by pair."""
_DISPLAYED_COLUMNS = ("accuracy", "f1", "mse", "exact_match", "mae", "r2")


@dataclass
class TaskReport:
    """The results of the task `label`, with lazily computed rankings and statistics."""

    results: Results
    label: str
    trials: pd.DataFrame
    """All the task's trials, at every tuned value."""

    @property
    def task(self) -> TaskMetadata:
        return self.results.tasks[self.label]

    @property
    def settings(self) -> ReportSettings:
        return self.results.study.report

    @property
    def metric(self) -> Metric:
        """The ranking metric."""
        return self.task.ranking_metric

    @property
    def test_column(self) -> str:
        """The column of the ranking metric on the test split."""
        return self.task.rank_by

    @property
    def validation_column(self) -> str:
        """The column of the ranking metric on the validation split."""
        return f"val_{self.task.rank_by}"

    @cached_property
    def displayed_columns(self) -> list[str]:
        """The test scores that tables display, starting with the ranking metric."""
        # With a single label or class, exact match equals accuracy.
        redundant = "exact_match" if self.task.kind in ("label", "class") else ""
        others = [column for column in _DISPLAYED_COLUMNS if column != redundant]
        return list(dict.fromkeys([self.test_column, *others]))

    @cached_property
    def ranking(self) -> Ranking:
        required = (self.test_column, self.validation_column)
        missing = {column: float("nan") for column in required if column not in self.trials}
        return rank_configurations(self.trials.assign(**missing), self.task)

    @cached_property
    def unconverged_names(self) -> list[str]:
        """The configurations that were still improving fast at their last epoch, in rank order."""
        metric = replace(self.metric, name=self.test_column)
        return find_unconverged(self.ranking.trials, self.results.curves, metric)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`Ranking.table`, with the column `is_unconverged`."""
        table = self.ranking.table
        return table.assign(is_unconverged=table["configuration"].isin(self.unconverged_names))

    @cached_property
    def scored_rows(self) -> pd.DataFrame:
        """The rows of `table` that have a score and were not stopped."""
        return self.table[self.table[self.test_column].notna() & ~self.table["stopped"]]

    @cached_property
    def test_ratio(self) -> float:
        return compute_test_ratio(self.trials, self.task)

    @cached_property
    def scores(self) -> ScoreMatrix:
        scores = pivot_by_seed(self.ranking.trials, self.test_column, self.metric, self.test_ratio)
        return replace(scores, shares_dataset=self.task.shares_dataset)

    @cached_property
    def analysis(self) -> Analysis | None:
        """None without repeated trials: there is nothing to test, so SciPy is not imported."""
        if not (self.scored_rows["trial_count"] > 1).any():
            return None
        from archsweep.stats.analysis import analyze_scores

        leader, margin = self.ranking.leader, self.settings.margin
        reference, correction = self.settings.reference, self.settings.correction
        try:
            return analyze_scores(self.scores, leader, reference, margin, correction)
        except InputError:  # the reference failed, is pending, or belongs to another task
            return analyze_scores(self.scores, leader, None, margin, correction)

    @cached_property
    def caveats(self) -> list[str]:
        """The sentences that qualify the ranking."""
        if self.scored_rows.empty:
            return []
        leader, score = self.scored_rows.iloc[0][["configuration", self.test_column]]
        baseline_scores = self.get_baseline_scores(self.test_column, "test")
        sentences = (
            describe_better_baseline(baseline_scores, leader, score, self.metric),
            describe_unconverged(self.unconverged_names),
        )
        return list(filter(None, sentences))

    @cached_property
    def verdict(self) -> str:
        return " ".join([self._describe_ranking(), *self.caveats])

    def _describe_ranking(self) -> str:
        if self.analysis:
            reference = self.settings.reference
            if reference and reference.casefold() != str(self.analysis.reference).casefold():
                return f"{self.analysis.verdict} The reference, {reference}, has no score here."
            return self.analysis.verdict
        if self.scored_rows.empty:
            return "No configuration has a score."
        best = self.scored_rows.iloc[0]
        result = f"a test {self.metric.title} of {format_score(best[self.test_column])}"
        result += f" ({self.metric.direction_text})"
        if len(self.table) == 1:
            return f"{best['configuration']} has {result}, in one trial."
        columns = [self.validation_column, self.test_column]
        if (tie_count := (self.scored_rows[columns] == best[columns]).all(axis=1).sum()) > 1:
            return (
                f"It is a tie: {tie_count:,} configurations, such as {best['configuration']}, "
                f"have {result}, in one trial each."
            )
        return (
            f"{best['configuration']} ranks first on validation data, with {result}. No test is "
            "possible with one trial each, so its lead may be luck: run more seeds."
        )

    @cached_property
    def baselines(self) -> pd.DataFrame:
        """Means over seeds: a row for each baseline, and a column for each (metric, split)."""
        rows = self.results.baselines
        if rows.empty or (rows := rows[rows["task"] == self.label]).empty:
            return pd.DataFrame(columns=pd.MultiIndex.from_arrays([[], []]))
        rows = rows.sort_values("role", kind="stable")
        names = rows["name"].where(rows["name"] == rows["role"], rows["role"] + ": " + rows["name"])
        means = rows["value"].astype(float).groupby([names, rows["metric"], rows["split"]]).mean()
        return means.unstack([1, 2]).reindex(names.unique())

    def get_title(self, column: str) -> str:
        """Return the display name of the metric in `column`."""
        return self.task.get_metric(column).title

    def get_baseline_scores(self, column: str, split: str) -> pd.Series:
        """Return each baseline's mean of the metric `column` on `split`, or NaN."""
        return self.baselines.reindex(columns=[(column, split)]).iloc[:, 0].astype(float)

    @cached_property
    def _split_score_rows(self) -> pd.DataFrame:
        rows = self.results.scores
        return rows[rows["trial"].isin(self.ranking.trials["trial"])] if len(rows) else rows

    def get_split_scores(self, column: str) -> pd.DataFrame:
        """Return the metric `column` of `ranking.trials`, as (trials, further splits)."""
        trials, rows = self.ranking.trials, self._split_score_rows
        if rows.empty or (rows := rows[rows["metric"] == column]).empty:
            return trials[[]]
        scores = rows.pivot(index="trial", columns="split", values="value")
        scores = scores.reindex(trials["trial"]).set_axis(trials.index)
        return scores[sorted(scores, key=_get_split_sort_key)].apply(
            penalize_unsuccessful, args=(trials["status"], self.task.get_metric(column))
        )

    def get_length_scores(self) -> pd.DataFrame:
        """Return the ranking metric on the splits "length=N", in columns named by the integer N."""
        scores = self.get_split_scores(self.test_column).filter(regex=r"^length=\d+$")
        return scores.rename(columns=lambda split: int(split.removeprefix("length=")))

    def group_by_configuration(self, values: pd.DataFrame) -> DataFrameGroupBy:
        """Group `values`, which has the index of `ranking.trials`, in rank order."""
        return values.groupby(self.ranking.trials["configuration"], sort=False)


def create_task_reports(results: Results) -> list[TaskReport]:
    """Return a report for each task in `results` that has a finished trial."""
    if results.trials.empty:
        return []
    trials = dict(list(results.trials.groupby("task", sort=False)))
    return [TaskReport(results, label, trials[label]) for label in results.tasks if label in trials]


def _get_split_sort_key(split: str) -> tuple[str, float, str]:
    name, _, value = split.rpartition("=")
    try:
        return name, float(value), ""
    except ValueError:
        return name, float("inf"), value
