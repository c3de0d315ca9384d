"""What a worker returns for one trial."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsweep.core.examples import Array
from archsweep.core.scoring import Scores
from archsweep.core.settings import JsonObject
from archsweep.core.trial import Trial


class TrialStatus(StrEnum):
    """How a trial ended."""

    OK = "ok"
    DIVERGED = "diverged"
    FAILED = "failed"
    STOPPED = "stopped"
    """By successive halving."""


UNSUCCESSFUL_STATUSES = (TrialStatus.DIVERGED, TrialStatus.FAILED)


class EngineName(StrEnum):
    """The engine that trained a trial."""

    NATIVE = "native"
    KERAS = "keras"


class TimeBasis(StrEnum):
    """Whether a trial was timed alone, or has a fraction of its cohort's time."""

    MEASURED = "measured"
    SHARED = "shared"


@dataclass(frozen=True)
class TrainingSummary:
    """The size and cost of a trained model. docs/results.md describes each column."""

    parameters: int
    flops: float | None
    epochs: int
    best_epoch: int
    train_seconds: float
    compile_seconds: float
    engine: EngineName
    time_basis: TimeBasis


class ReloadedOutput(NamedTuple):
    """The output of a model that was saved and loaded again."""

    predictions: Array
    tolerance: float
    """The typical rounding error of a probability, in the model's dtype."""


class SavedModel(NamedTuple):
    """A trained model as a .keras file."""

    content: bytes
    test_output: ReloadedOutput | None = None
    """On the test split, if loading the file needs the user's code."""


class ExportRecord(NamedTuple):
    """What `export` needs of a trial besides its model."""

    data: bytes | None = None
    """`ExportData.to_bytes`, if `export` needs the test split and cannot draw it again."""
    is_checked: bool = False
    """Whether the worker loaded the model and reproduced the test scores."""
    failure: str = ""
    """Why the model cannot be exported."""


def stores_weights_only(trial: Trial) -> bool:
    """Return whether the result of `trial` holds flat weights, which are saved without Keras."""
    reads_file = any(isinstance(value, Path) for _, value in trial.model.value)
    is_installed = trial.model.is_installed and trial.training.is_installed
    return trial.is_rebuildable or (is_installed and not reads_file)


@dataclass
class TrialResult:
    """The outcome of the trial whose key is `key`."""

    key: str
    status: TrialStatus
    reason: str = ""
    """Why `status` is not OK."""
    summary: TrainingSummary | None = None
    scores: Scores = field(default_factory=dict)
    """By result column: the test scores, their `val_` and `train_` forms, and `threshold`."""
    split_scores: dict[str, Scores] = field(default_factory=dict)
    """By the name of each further split."""
    curve: Array = field(default_factory=lambda: np.empty((0, 2), "float32"))
    """(epochs, 2): the training and the validation loss."""
    model: bytes | None = None
    """An .npy file of the flat weights if `stores_weights_only`, else a .keras file."""
    export: ExportRecord = field(default_factory=ExportRecord)
    test_predictions: Array | None = None
    """float32, shaped as the test targets and in their units, with a trailing axis for classes."""
    test_targets: bytes | None = None
    """`serialize_test_targets` of the test split, if `test_predictions` are to be stored."""

    def to_record(self) -> JsonObject:
        """Return the result columns, with `split_scores` under the key "splits"."""
        record: JsonObject = {"status": self.status.value, "reason": self.reason}
        if self.summary is not None:
            record |= vars(self.summary)
        if self.scores:
            record |= {"splits": self.split_scores} | self.scores
        return record
