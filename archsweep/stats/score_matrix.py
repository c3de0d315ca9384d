"""The input format of all statistics: one row for each seed, and one column for each group."""

from dataclasses import dataclass

import pandas as pd

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import Direction, Metric

TEST_RATIO_COLUMN = "test_train_ratio"
"""The column of results.csv that holds `compute_test_ratio`."""
_GENERIC_METRIC = Metric("score", Direction.MAXIMIZE)


@dataclass(frozen=True)
class ScoreMatrix:
    """The scores of several groups on one metric."""

    values: pd.DataFrame
    """(seeds * folds, groups), with NaN for a missing trial."""
    metric: Metric = _GENERIC_METRIC
    paired: bool = True
    """Whether the scores in a row have the same seed, and so the same data and split."""
    fold_count: int = 1
    """Rows for each seed."""
    test_ratio: float = 0.0
    """The ratio of test to training examples if the rows split one data set, and otherwise 0."""
    shares_dataset: bool = True
    """Whether further seeds would split the same data set. It matters only with `test_ratio`."""

    @property
    def sign(self) -> int:
        return get_sign(self.metric)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest possible score."""
        return self.metric.get_bounds(self.values.min(axis=None), self.values.max(axis=None))

    @property
    def max_difference(self) -> float:
        """The largest possible difference between two scores."""
        low, high = self.bounds
        return high - low


def get_sign(metric: Metric) -> int:
    """Return 1 if higher values of `metric` are better, and -1 otherwise."""
    return -1 if metric.lower_is_better else 1


def count_folds(trials: pd.DataFrame) -> int:
    """Return the count of folds of each seed in `trials`, which is 1 without cross-validation."""
    return int(trials["fold"].fillna(0).max()) + 1 if "fold" in trials and len(trials) else 1


def compute_fold_ratio(fold_count: int) -> float:
    """Return the ratio of test to training examples with `fold_count` folds, or 0 with one."""
    # Of k folds, one is the test split, one the validation split, and k - 2 the training split.
    return 1 / max(fold_count - 2, 1) if fold_count > 1 else 0.0


def compute_test_ratio(trials: pd.DataFrame, task: TaskMetadata) -> float:
    """Return `ScoreMatrix.test_ratio` for all the `trials` of `task`."""
    if not task.shares_dataset and trials["seed"].nunique() > 1:
        return 0.0
    if task.shares_dataset and count_folds(trials) == 1 and task.sizes.get("train"):
        return task.sizes["test"] / task.sizes["train"]
    return compute_fold_ratio(count_folds(trials))


def pivot_by_seed(
    trials: pd.DataFrame,
    column: str,
    metric: Metric = _GENERIC_METRIC,
    test_ratio: float | None = None,
) -> ScoreMatrix:
    """Pivot `column` of `trials`, keeping the order of the configurations.

    Args:
        trials: Rows of `Results.trials`, of one task.
        column: The column of scores.
        metric: The metric that `column` holds.
        test_ratio: The result of `compute_test_ratio`. With 0, the seeds are independent, and the
            folds of each are averaged. None: that of the folds, whatever the seeds share.
    """
    has_folds = "fold" in trials and test_ratio != 0
    trials = trials.assign(fold=trials["fold"].fillna(0) if has_folds else 0)
    values = trials.groupby(["seed", "fold", "configuration"])[column].mean().astype(float)
    values = values.unstack().reindex(columns=trials["configuration"].unique())
    fold_count = count_folds(trials)
    test_ratio = test_ratio or compute_fold_ratio(fold_count)
    return ScoreMatrix(values, metric, paired=True, fold_count=fold_count, test_ratio=test_ratio)


def drop_incomplete(values: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows or the columns of `values` that have a NaN, whichever leaves more cells.

    Each seed then averages the same configurations.
    """
    values = values.dropna(axis=1, how="all")
    return max(values.dropna(), values.dropna(axis=1), key=lambda candidate: candidate.size)
