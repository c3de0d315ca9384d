"""Regression checks between two runs: worse scores, more failures and slower training."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum

import pandas as pd

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import Metric
from archsweep.core.results import Results
from archsweep.core.trial_result import UNSUCCESSFUL_STATUSES, TrialStatus
from archsweep.stats.intervals import ALPHA
from archsweep.stats.ranking import rank_configurations
from archsweep.stats.score_drops import detect_score_drops
from archsweep.stats.score_matrix import ScoreMatrix, pivot_by_seed
from archsweep.stats.task_identity import describe_protocol_change, describe_task_change
from archsweep.utils.errors import InputError

DEFAULT_TIME_RATIO = 2.0
MIN_SLOWDOWN_SECONDS = 0.5
"""A smaller increase is timing noise, whatever its ratio."""
_MAX_LISTED_NAMES = 10


class RegressionKind(StrEnum):
    """The quantity that regressed."""

    SCORE = "score"
    TIME = "time"
    FAILURE = "failure"


@dataclass(frozen=True)
class Regression:
    """One quantity that is worse in the new run."""

    task: str
    configuration: str
    """Empty for the total time of the task's configurations."""
    kind: RegressionKind
    old: float
    new: float
    """The mean score, the median seconds of a trial, or the fraction of unsuccessful trials."""
    message: str


@dataclass
class GateResult:
    """The result of `check_regressions`."""

    old_count: int
    """The pairs of task and configuration in the old run."""
    compared_count: int = 0
    """Those whose test scores were checked."""
    regressions: list[Regression] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """The required checks that were impossible. Each fails the gate."""
    notes: list[str] = field(default_factory=list)
    """The checks that were skipped."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    """By task label: the metric that was checked."""

    @property
    def passed(self) -> bool:
        return not (self.regressions or self.errors)


def check_regressions(
    new: Results, old: Results, time_ratio: float = DEFAULT_TIME_RATIO
) -> GateResult:
    """Check each configuration of `old` in `new`.

    A finished subset of `old` can pass. A run that is unfinished, or that replaces a task or a
    configuration with another, fails, as does one in which no score can be checked.

    Args:
        new: The run under test.
        old: The reference run. Scores are compared on its ranking metric.
        time_ratio: The largest accepted ratio of the new training time to the old.

    Raises:
        InputError: `time_ratio` is below 1.
    """
    if not time_ratio >= 1:
        raise InputError(f"the time ratio must be at least 1, not {time_ratio:g}")
    gate = GateResult(len(old.trials[["task", "configuration"]].drop_duplicates()))
    if (count := len(new.trials)) < new.study.planned:
        gate.errors.append(
            f"The new run is unfinished: {count:,} of {new.study.planned:,} trials have ended."
        )
    if len(old.trials) < old.study.planned:
        gate.notes.append("The old run is unfinished, so only its ended trials are compared.")
    labels = _match_names("Tasks", new.trials["task"], old.trials["task"], gate)
    for label in labels:
        if change := describe_task_change(new.tasks[label], old.tasks[label]):
            gate.errors.append(f"{label} is not the same task, and was not compared: {change}.")
            continue
        if caveat := describe_protocol_change(new.tasks[label], old.tasks[label]):
            gate.notes.append(f"{label}: {caveat}")
        _check_task(label, new, old, time_ratio, ALPHA / len(labels), gate)
    if not gate.compared_count:
        gate.errors.append("No score was checked.")
    return gate


def _match_names(subject: str, new: pd.Series, old: pd.Series, gate: GateResult) -> list[str]:
    """Return the names that are in both `new` and `old`. Record the others in `gate`."""
    missing, added = old[~old.isin(new)].unique(), new[~new.isin(old)].unique()
    text = f"{subject} that the new run lacks were not checked: {_format_names(missing)}."
    if len(missing) and len(added):
        gate.errors.append(f"{text} It has others instead: {_format_names(added)}.")
    elif len(missing):
        gate.notes.append(text)
    elif len(added):
        gate.notes.append(f"{subject} that the old run lacks: {_format_names(added)}.")
    return list(old[old.isin(new)].unique())


def _format_names(names: Collection[str]) -> str:
    text, omitted_count = "; ".join(list(names)[:_MAX_LISTED_NAMES]), len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def _check_task(
    label: str, new: Results, old: Results, time_ratio: float, alpha: float, gate: GateResult
) -> None:
    directions = old.tasks[label].directions | new.tasks[label].directions
    # The axes of the two runs may differ, and the checks do not need them.
    task = replace(old.tasks[label], axes=[], tuned=[], directions=directions)
    new_trials, old_trials = (run.trials[run.trials["task"] == label] for run in (new, old))
    names = _match_names(
        f"Configurations of {label}", new_trials["configuration"], old_trials["configuration"], gate
    )
    if not names:
        return
    new_ranking, old_ranking = (
        rank_configurations(trials[trials["configuration"].isin(names)], task)
        for trials in (new_trials, old_trials)
    )
    after, before = new_ranking.trials, old_ranking.trials
    if old_ranking.leader in new_ranking.table.query("stopped")["configuration"].tolist():
        gate.errors.append(f"{label}: the old leader, {old_ranking.leader}, was stopped early.")
    after = after[after["configuration"].isin(before["configuration"])]
    before = before[before["configuration"].isin(after["configuration"])]
    gate.regressions += _check_failures(label, after, before)
    new_splits, old_splits = _pivot_splits(new, after, task), _pivot_splits(old, before, task)
    baselines = old.baselines.query("task == @label and name == 'constant' and split == 'test'")
    constant_score = baselines.loc[baselines["metric"] == task.rank_by, "value"].mean()
    checked = _check_scores(label, new_splits, old_splits, constant_score, alpha, gate)
    gate.compared_count += len(checked)
    if unchecked := [name for name in names if name not in checked]:
        (gate.notes if checked else gate.errors).append(
            f"{label}: the {task.rank_by} of these was not checked, because they were stopped, "
            f"have no score, or have one trial on different seeds: {_format_names(unchecked)}."
        )
    gate.regressions += _check_times(label, after, before, time_ratio, gate.notes)


def _check_failures(label: str, after: pd.DataFrame, before: pd.DataFrame) -> list[Regression]:
    new, old = (
        trials["status"].isin(UNSUCCESSFUL_STATUSES).groupby(trials["configuration"]).mean()
        for trials in (after, before)
    )
    regressions = []
    for name, fraction in new[new > old].items():
        message = f"{fraction:.0%} of the trials diverge or fail, up from {old[name]:.0%}"
        regressions.append(
            Regression(label, name, RegressionKind.FAILURE, old[name], fraction, message)
        )
    return regressions


def _pivot_splits(
    results: Results, trials: pd.DataFrame, task: TaskMetadata
) -> dict[str, ScoreMatrix]:
    """Return the ranking metric of the successful `trials` on the test and the further splits."""
    trials, column = trials[trials["status"] == TrialStatus.OK], task.rank_by
    if trials.empty or column not in trials:
        return {}
    rows = results.scores[results.scores["metric"] == column]
    rows = rows.merge(trials[["trial", "configuration", "seed", "fold"]], on="trial")
    by_split = {"test": trials.assign(value=trials[column])} | dict(list(rows.groupby("split")))
    # The gate asks about these data, not about others like them, so a data set that the seeds
    # share needs no correction.
    return {
        split: pivot_by_seed(scores, "value", task.ranking_metric)
        for split, scores in by_split.items()
    }


def _check_scores(
    label: str,
    new_splits: dict[str, ScoreMatrix],
    old_splits: dict[str, ScoreMatrix],
    constant_score: float,
    alpha: float,
    gate: GateResult,
) -> set[str]:
    """Add the drops on every split to `gate`. Return the configurations that were checked."""
    if not (new_splits and old_splits):
        return set()
    splits = [split for split in old_splits if split in new_splits]
    if missing := [split for split in old_splits if split not in new_splits]:
        gate.notes.append(f"Splits of {label} that the new run lacks: {_format_names(missing)}.")
    gate.metrics[label] = metric = old_splits["test"].metric
    column, checked = metric.name, set()
    for split in splits:
        # The further splits share one half of the false-alarm rate.
        share = 1 if len(splits) == 1 else 0.5 / (1 if split == "test" else len(splits) - 1)
        table = detect_score_drops(
            new_splits[split], old_splits[split], alpha * share, constant_score
        )
        if split == "test":
            checked = set(table.index)
        for name, old_mean, new_mean, _ in table[table["is_drop"]].itertuples():
            subject = column if split == "test" else f"{column} on {split}"
            message = (
                f"{subject} went from {old_mean:.4g} to {new_mean:.4g}; {metric.direction_text}"
            )
            gate.regressions.append(
                Regression(label, name, RegressionKind.SCORE, old_mean, new_mean, message)
            )
    return checked


def _check_times(
    label: str, after: pd.DataFrame, before: pd.DataFrame, time_ratio: float, notes: list[str]
) -> list[Regression]:
    """Compare the median time of each configuration and then, as short ones add up, their sum."""
    new, old = (
        trials[trials["status"] == TrialStatus.OK]
        .groupby(["configuration", "time_basis"], dropna=False)["train_seconds"]
        .agg(["median", "count"])
        for trials in (after, before)
    )
    times = old.add_suffix("_old").join(new, how="inner").droplevel("time_basis")
    if mismatched := set(old.index.levels[0]) & set(new.index.levels[0]) - set(times.index):
        count = len(mismatched)
        notes.append(f"{label}: {count:,} configurations were timed alone in one run only.")
    if regressions := _find_slowdowns(label, times, time_ratio):
        return regressions
    total = times.sum().to_frame("").T.assign(count=times["count"].mean())
    return _find_slowdowns(label, total, time_ratio)


def _find_slowdowns(label: str, times: pd.DataFrame, time_ratio: float) -> list[Regression]:
    exceeds_noise = (times["median"] - times["median_old"]) * times["count"] > MIN_SLOWDOWN_SECONDS
    slow = times.loc[exceeds_noise & (times["median"] > time_ratio * times["median_old"]), :]
    regressions = []
    for name, old, new in zip(slow.index, slow["median_old"], slow["median"], strict=True):
        message = (
            f"training time went from {old:.3g} s to {new:.3g} s, "
            f"more than {time_ratio:g} times as long"
        )
        regressions.append(Regression(label, name, RegressionKind.TIME, old, new, message))
    return regressions
