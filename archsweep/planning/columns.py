"""Assigns each axis a result column that no label, cost or score has."""

from collections.abc import Iterable
from dataclasses import fields

from archsweep.core.metrics import CONFUSION_COUNTS, STANDARD_METRICS
from archsweep.core.trial import TrialLabels
from archsweep.core.trial_result import TrainingSummary
from archsweep.planning.study import Study

_OTHER_COLUMNS = (
    *("trial", "seed", "fold", "status", "reason", "splits", "threshold", "dead_outputs"),
    *("odds_correction", "test_overlap", "test_train_ratio", "is_unconverged"),
    *("rank", "at_edge", "trial_count", "unsuccessful_count", "stopped"),  # of a ranking
)


def list_result_columns(custom_metrics: Iterable[str] = ()) -> set[str]:
    """Return every column of results and rankings with `custom_metrics`, except the axes."""
    scores = [*STANDARD_METRICS, *CONFUSION_COUNTS, *custom_metrics]
    columns = {prefix + name for prefix in ("", "val_", "train_") for name in scores}
    columns.update(field.name for field in (*fields(TrialLabels), *fields(TrainingSummary)))
    columns.update(_OTHER_COLUMNS)
    return (columns | {f"{column}_sd" for column in columns}) - {"axes"}


def assign_axis_columns(study: Study, custom_metrics: Iterable[str]) -> dict[tuple[str, str], str]:
    """Return the result column of each axis of `study`, by (task, model or training; key).

    An axis named like another column, such as one of `custom_metrics`, gets its owner as a prefix.
    """
    reserved = list_result_columns(custom_metrics)
    columns: dict[tuple[str, str], str] = {}
    for owner, grid in study.list_grids():
        for key in grid.axes:
            is_taken = key in reserved or key in columns.values()
            columns.setdefault((owner, key), f"{owner}.{key}" if is_taken else key)
    return columns
