"""The results of a run, as DataFrames."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from archsweep.core.metadata import StudyMetadata, TaskMetadata
from archsweep.core.trial_result import TrialStatus
from archsweep.utils.errors import InputError


@dataclass(frozen=True)
class Results:
    """The finished trials of one study. docs/results.md describes every column."""

    study: StudyMetadata
    tasks: dict[str, TaskMetadata]
    """By task label."""
    trials: pd.DataFrame
    """One row for each trial."""
    scores: pd.DataFrame
    """trial, split, metric, value: for the splits beyond training, validation and test."""
    curves: pd.DataFrame
    """trial, epoch, loss, val_loss."""
    baselines: pd.DataFrame
    """task, seed, name, role (baseline or ceiling), split, metric, value."""
    environment: dict[str, str | int] = field(default_factory=dict)
    """Versions, backend, processor and workers."""
    prediction_loader: Callable[[str, float | None], pd.DataFrame | None] | None = field(
        default=None, repr=False, compare=False
    )
    """Returns the predictions for a trial's key and threshold, if it can."""

    def get_predictions(self, trial: str) -> pd.DataFrame:
        """Return the predictions of a trial on its test split, one row for each scored target.

        Args:
            trial: A value of the `trial` column of `trials`.

        Raises:
            InputError: The trial is unknown, did not end with status ok, or has no predictions.
        """
        if not isinstance(trial, str) or (rows := self.trials[self.trials["trial"] == trial]).empty:
            raise InputError(f"trial must be a value of the column trials['trial'], not {trial!r}")
        row = rows.iloc[0]
        if row["status"] != TrialStatus.OK:
            raise InputError(f"the trial {trial} has no predictions: its status is {row['status']}")
        threshold = float(row["threshold"]) if pd.notna(row.get("threshold")) else None
        frame = self.prediction_loader(trial, threshold) if self.prediction_loader else None
        if frame is None:
            raise InputError(
                f"the predictions of the trial {trial} are not stored: those of all trials on "
                f"{row['task']} exceeded the size limit, or the source is pytest-benchmark's "
                "JSON or format 1 of the store. With a built-in generated task and a built-in "
                "model, the Results of archsweep.run compute them on demand. Otherwise, run a "
                "study with fewer trials into a new directory"
            )
        return frame
