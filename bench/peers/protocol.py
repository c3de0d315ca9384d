"""The job, data and timing records of the peer scripts.

A peer takes the path of a JSON job, and prints a JSON list with a record for each trial. It
imports nothing from archsweep, and reads the same examples from .npz files.
"""

import json
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, SupportsFloat

import numpy as np

JOB = json.loads(Path(sys.argv[1]).read_text())


class Split(NamedTuple):
    """The examples of one split. Inputs without padding are flat, and their lengths are 0."""

    inputs: np.ndarray
    targets: np.ndarray
    lengths: np.ndarray


@dataclass
class TrialRecord:
    """The durations and the test loss of one trial."""

    trial: dict
    overhead_seconds: float = 0.0
    """The time that every trial spends outside its epochs."""
    epoch_seconds: list[float] = field(default_factory=list)
    test_loss: float | None = None


_records: list[TrialRecord] = []


class TrialTimer:
    """Times `trial`. Each method records the time since the previous call."""

    def __init__(self, trial: dict) -> None:
        self.record = TrialRecord(trial)
        self._last_time = time.perf_counter()
        _records.append(self.record)

    def record_overhead(self) -> None:
        """Count the elapsed time as overhead."""
        self.record.overhead_seconds += self._restart_clock()

    def record_epoch(self) -> None:
        """Count the elapsed time as one epoch."""
        self.record.epoch_seconds.append(self._restart_clock())

    def record_test_loss(self, test_loss: SupportsFloat) -> None:
        """Store `test_loss`, and count the elapsed time as overhead."""
        self.record_overhead()
        self.record.test_loss = float(test_loss)

    def _restart_clock(self) -> float:
        previous_time, self._last_time = self._last_time, time.perf_counter()
        return self._last_time - previous_time


def load_splits(seed: int) -> dict[str, Split]:
    """Return the train, val and test splits of `seed`, by name."""
    with np.load(Path(JOB["data_directory"], f"{seed}.npz")) as arrays:
        return {
            name: Split(*(arrays[f"{name}_{array_name}"] for array_name in Split._fields))
            for name in ("train", "val", "test")
        }


def compute_positive_weight(targets: np.ndarray) -> float:
    """Return the ratio of negative to positive `targets`."""
    return float((targets == 0).sum() / targets.sum())


def print_records() -> None:
    """Print the records of all trials as one line of JSON."""
    print(json.dumps([asdict(record) for record in _records]))
