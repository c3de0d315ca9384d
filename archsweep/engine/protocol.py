"""The interface of a training engine."""

from collections.abc import Iterator
from typing import Protocol

from archsweep.core.examples import Array
from archsweep.core.trial import Trial
from archsweep.core.trial_result import TrialResult


class Engine(Protocol):
    """Trains trials in a worker process. `selection.load_engine` returns an implementation."""

    def train(self, trials: list[Trial]) -> Iterator[TrialResult]:
        """Train `trials`, which share a task and a `program_key`. Yield results in any order."""

    def compute_step_losses(self, trial: Trial, learning_rates: Array) -> Array:
        """Initialize `trial`, take one step at each of `learning_rates`, and return each loss."""
