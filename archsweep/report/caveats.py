"""Sentences that qualify a verdict."""

from collections.abc import Sequence

import pandas as pd

from archsweep.core.metadata import BaselineRole
from archsweep.core.metrics import Metric
from archsweep.report.formatting import format_score
from archsweep.stats.convergence import MIN_LOSS_DECREASE
from archsweep.stats.phrases import join_phrases

_MAX_LISTED_NAMES = 3


def describe_unconverged(names: Sequence[str]) -> str:
    """Return a warning that the configurations `names` were still improving, or "" for none."""
    if not names:
        return ""
    subject = join_phrases(names)
    if len(names) > _MAX_LISTED_NAMES:
        subject = f"{len(names):,} configurations, such as {names[0]},"
    return (
        f"{subject} {'was' if len(names) == 1 else 'were'} still improving fast at "
        f"the last epoch (validation loss down over {MIN_LOSS_DECREASE:.0%} in the last quarter "
        "of training), so more epochs may change this result."
    )


def describe_better_baseline(
    baseline_scores: pd.Series, leader: str, score: float, metric: Metric
) -> str:
    """Return a sentence if a baseline beats the leader, or else "".

    Args:
        baseline_scores: `TaskReport.get_baseline_scores` on the test split. A ceiling is ignored.
        leader: The name of the best configuration.
        score: Its mean test score.
        metric: The metric of the scores.
    """
    prefix, scores = f"{BaselineRole.BASELINE}: ", baseline_scores.dropna()
    errors = metric.to_error(scores.loc[[name for name in scores.index if name.startswith(prefix)]])
    if not (errors < metric.to_error(score)).any():
        return ""
    name = errors.idxmin()
    if format_score(scores[name]) == format_score(score):
        return ""
    return (
        f'The baseline "{name.removeprefix(prefix)}" has a better mean test {metric.title} than '
        f"{leader}: {format_score(scores[name])} against {format_score(score)}."
    )
