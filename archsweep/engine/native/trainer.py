"""The entry point of the native engine."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from archsweep.core.examples import Array
from archsweep.core.graph import is_recurrent
from archsweep.core.trial import Trial
from archsweep.core.trial_result import TrialResult
from archsweep.engine.common.data_loader import get_loader_key
from archsweep.engine.common.range_test import collect_step_losses
from archsweep.engine.common.stopwatch import Stopwatch
from archsweep.engine.native.data_loader import NativeDataLoader
from archsweep.engine.native.trial_state import NativeTrialState
from archsweep.engine.selection import select_engine


class NativeEngine:
    """Implements the Engine protocol for sequential graphs, in JIT-compiled CPU kernels."""

    def train(self, trials: list[Trial]) -> Iterator[TrialResult]:
        """Train `trials`, which share a task. Those with equal batches train in lockstep."""
        groups = defaultdict(list)
        for trial in trials:
            groups[_get_batching_key(trial)].append(trial)
        for group in groups.values():
            yield from _train_group(group)

    def compute_step_losses(self, trial: Trial, learning_rates: Array) -> Array:
        """Initialize `trial`, take one step at each of `learning_rates`, and return each loss."""
        state = NativeTrialState(trial, NativeDataLoader(trial))

        def train_epoch(epoch: int, remaining_rates: Array) -> Array:
            completed_steps = len(learning_rates) - len(remaining_rates)
            batches = state.loader.make_training_batches(trial, epoch, completed_steps)
            return state.train_steps(batches, remaining_rates)

        return collect_step_losses(trial, learning_rates, train_epoch)


def _get_batching_key(trial: Trial) -> Hashable:
    """Return a key that is equal for trials whose batches are equal in every epoch."""
    training = trial.training.value
    settings = training.batch_size, training.fresh, training.curriculum, training.epochs
    return get_loader_key(trial), is_recurrent(select_engine(trial).graph), settings


def _train_group(trials: list[Trial]) -> Iterator[TrialResult]:
    loader = NativeDataLoader(trials[0])
    active = [NativeTrialState(trial, loader) for trial in trials]
    while active:
        stopwatch = Stopwatch()
        batches = loader.make_training_batches(active[0].trial, active[0].epoch_count)
        batching_seconds = stopwatch.elapsed_seconds / len(active)
        with np.errstate(invalid="ignore", over="ignore"):
            for state in active:
                state.train_epoch(batches, batching_seconds)
        yield from (state.evaluate_best_checkpoint() for state in active if state.is_finished)
        active = [state for state in active if not state.is_finished]
