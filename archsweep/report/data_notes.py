"""Sentences on the data that a task's trials, or its splits, have in common."""

import pandas as pd

from archsweep.report.formatting import format_count
from archsweep.report.frames import get_floats
from archsweep.report.task_report import TaskReport
from archsweep.stats.phrases import join_phrases
from archsweep.stats.score_matrix import count_folds

_OVERLAP_COLUMN = "test_overlap"
_MAX_LISTED_SPLITS = 3


def describe_dependence(report: TaskReport) -> str:
    """Return how the statistics of `report` allow for trials that share data, or "" if none do."""
    if report.table["trial_count"].max() < 2:
        return ""
    if report.test_ratio:
        subject = "All seeds" if report.task.shares_dataset else "The folds"
        return (
            f"{subject} split one data set, so intervals and verdicts have Nadeau and Bengio's "
            f"correction, for a ratio of test to training examples of {report.test_ratio:.3g}."
        )
    if (fold_count := count_folds(report.trials)) > 1:
        return (
            f"Each seed draws its own data set, and counts in the statistics as the mean of its "
            f"{fold_count} folds."
        )
    return ""


def describe_overlap(report: TaskReport) -> str:
    """Return the mean fractions of test inputs that were trained on, or "" if none was."""
    trials = report.trials[get_floats(report.trials, report.test_column).notna()]
    test_fraction = get_floats(trials, _OVERLAP_COLUMN).fillna(0).mean()
    rows = report.results.scores
    rows = rows[(rows["metric"] == _OVERLAP_COLUMN) & (rows["value"] > 0)]
    rows = rows[rows["trial"].isin(trials["trial"])]
    fractions = rows.groupby("split")["value"].sum().astype(float) / trials["trial"].nunique()
    is_allowed, sentences = report.task.settings.get("allow_overlap"), []
    if test_fraction > 0:
        sentences.append(
            f"{_format_percentage(test_fraction)} of the test examples have an input that was "
            "trained on."
        )
        if is_allowed and "unseen" in report.get_split_scores(report.test_column):
            sentences.append('The split "unseen" scores the rest.')
    if len(fractions):
        sentences.append(f"Inputs that were trained on make up {_format_fractions(fractions)}.")
    if not sentences:
        return ""
    if is_allowed:
        sentences.append("This is the published protocol, which allow_overlap selects.")
    else:
        subject = "The task" if test_fraction > 0 else "Such a split"
        sentences.append(
            f"{subject} has too few distinct inputs to hold any out, so it measures recall of them."
        )
    return " ".join(sentences)


def _format_fractions(fractions: pd.Series) -> str:
    largest = fractions.nlargest(_MAX_LISTED_SPLITS)
    parts = [f"{_format_percentage(value)} of the split {name}" for name, value in largest.items()]
    if len(others := fractions.drop(largest.index)):
        count = format_count(len(others), "other split")
        parts.append(f"up to {_format_percentage(others.max())} of {count}")
    return join_phrases(parts)


def _format_percentage(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
