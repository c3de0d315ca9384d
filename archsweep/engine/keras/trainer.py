"""The entry point of the Keras engine."""

from collections.abc import Iterator

from archsweep.core.examples import Array
from archsweep.core.trial import Trial
from archsweep.core.trial_result import TrialResult
from archsweep.engine.keras.cohort import Cohort


class KerasEngine:
    """Implements the Engine protocol for any Keras model, with XLA."""

    def train(self, trials: list[Trial]) -> Iterator[TrialResult]:
        """Train `trials`, which share a task and a `program_key`, in cohorts."""
        return Cohort(trials[0]).train(trials)

    def compute_step_losses(self, trial: Trial, learning_rates: Array) -> Array:
        """Initialize `trial`, take one step at each of `learning_rates`, and return each loss."""
        return Cohort(trial, use_cache=False).compute_step_losses(trial, learning_rates)
