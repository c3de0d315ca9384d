"""Trains the trials that share a compiled model, vectorized along a cohort axis."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from keras import ops

from archsweep.core.examples import Array
from archsweep.core.trial import Trial
from archsweep.core.trial_result import TrialResult
from archsweep.engine.common.data_loader import LoaderKey, get_loader_key
from archsweep.engine.common.evaluation import SplitOutput, create_result
from archsweep.engine.common.pages import Batches
from archsweep.engine.common.range_test import collect_step_losses
from archsweep.engine.keras.compiled_model import CompiledModel, Tensors, get_compiled_model
from archsweep.engine.keras.data_loader import KerasDataLoader
from archsweep.engine.keras.optimizers import has_own_schedule
from archsweep.engine.keras.stacked_state import (
    Checkpoint,
    IncompatibleModelError,
    KerasTrialState,
    StackedState,
    pad_to_size,
    stack_checkpoints,
)


class Cohort:
    """Trains trials that share the compiled model of `first_trial`, `size` at a time.

    A finished trial's slot goes to the next pending trial, so early stopping saves time.
    Without `use_cache`, the model is compiled for `first_trial` itself.
    """

    def __init__(self, first_trial: Trial, use_cache: bool = True) -> None:
        self.compiled_model = (get_compiled_model if use_cache else CompiledModel)(first_trial)
        self.size = self.compiled_model.cohort_size
        self._loaders: dict[LoaderKey, KerasDataLoader] = {}
        self._device_batches: dict[str, tuple[list[KerasDataLoader], list[Tensors]]] = {}
        """By split: each slot's loader, and the micro-batches of those loaders on the device."""

    def train(self, trials: list[Trial]) -> Iterator[TrialResult]:
        """Train `trials`, and yield their results in the order in which they finish."""
        pending = deque(trials)
        active: list[KerasTrialState] = []
        finished: list[KerasTrialState] = []
        while pending or active:
            while pending and len(active) < self.size:
                trial = pending.popleft()
                try:
                    active.append(self.create_state(trial))
                except IncompatibleModelError:
                    yield from Cohort(trial, use_cache=False).train([trial])
            if active:
                self.train_epoch(active)
            finished += [state for state in active if state.is_finished]
            active = [state for state in active if not state.is_finished]
            while len(finished) >= self.size or (finished and not pending and not active):
                yield from self._create_results(finished[: self.size])
                del finished[: self.size]

    def create_state(self, trial: Trial) -> KerasTrialState:
        """Initialize `trial`, with a cached data loader."""
        key = get_loader_key(trial)
        if key not in self._loaders:
            if len(self._loaders) >= self.size:
                del self._loaders[next(iter(self._loaders))]
            self._loaders[key] = KerasDataLoader(trial, self.compiled_model)
        return KerasTrialState(trial, self.compiled_model, self._loaders[key])

    def train_epoch(self, states: list[KerasTrialState]) -> None:
        """Train each of `states` for one epoch, and validate it."""
        model = self.compiled_model
        stopwatch, previous_compile_seconds = model.start_stopwatch(), model.compile_seconds
        epochs = self._make_training_batches(states)
        step_count = sum(batches.batch_count for batches in epochs[0])
        rates = [
            state.trial.training.value.compute_learning_rates(state.epoch_count, step_count)
            for state in states
        ]
        tensors = stack_checkpoints([state.checkpoint for state in states], self.size)
        tensors, losses, are_weights_bounded = self._train_steps(
            tensors, epochs, np.stack(pad_to_size(rates, self.size), 1)
        )
        _, val_losses = self._predict_split(tensors, states, "val")

        seconds = stopwatch.elapsed_seconds - (model.compile_seconds - previous_compile_seconds)
        stacked_state = StackedState(tensors)
        for slot, state in enumerate(states):
            state.train_seconds += max(seconds, 0) / len(states)
            state.checkpoint = Checkpoint(stacked_state, slot)
            loss = state.compute_epoch_loss(losses[:, slot])
            state.record_epoch(state.checkpoint, loss, val_losses[slot], are_weights_bounded[slot])
        self._distribute_compile_seconds(states)

    def compute_step_losses(self, trial: Trial, learning_rates: Array) -> Array:
        """Initialize `trial`, take one step at each of `learning_rates`, and return each loss."""
        if has_own_schedule(self.compiled_model.optimizer):
            raise ValueError("the optimizer has its own schedule, so its rate cannot be varied")
        state = self.create_state(trial)
        tensors = stack_checkpoints([state.checkpoint], self.size)

        def train_epoch(epoch: int, remaining_rates: Array) -> Array:
            nonlocal tensors
            groups = state.loader.make_training_batches(trial, epoch)
            rates = remaining_rates[: sum(batches.batch_count for batches in groups)]
            cohort_rates = np.tile(rates[:, None], self.size)
            tensors, losses, _ = self._train_steps(tensors, [groups], cohort_rates)
            return losses[:, 0]

        return collect_step_losses(trial, learning_rates, train_epoch)

    def _train_steps(
        self, tensors: Tensors, epochs: list[list[Batches]], rates: Array
    ) -> tuple[Tensors, Array, Array]:
        """Run `CompiledModel.train` on each group of equally shaped batches, until `rates` end."""
        losses = []
        for group in zip(*pad_to_size(epochs, self.size), strict=True):
            step_count = group[0].batch_count
            group_rates, rates = rates[:step_count], rates[step_count:]
            if len(group_rates):
                tensors, group_losses, are_weights_bounded = self.compiled_model.train(
                    tensors, _stack_batches(group), group[0].bounds, group_rates
                )
                losses.append(group_losses)
        return tensors, np.concatenate(losses), are_weights_bounded

    def _make_training_batches(self, states: list[KerasTrialState]) -> list[list[Batches]]:
        """Return each state's next epoch. States at the same epoch of a seed share its batches."""
        keys = [
            (state.loader, state.epoch_count, state.trial.training.value.fresh) for state in states
        ]
        batches_by_key = {
            key: state.loader.make_training_batches(state.trial, state.epoch_count)
            for key, state in dict(zip(keys, states, strict=True)).items()
        }
        return [batches_by_key[key] for key in keys]

    def _predict_split(
        self, tensors: Tensors, states: list[KerasTrialState], split: str
    ) -> tuple[Tensors, Array]:
        """Return each micro-batch's predictions, still on the device, and each slot's loss."""
        loaders = pad_to_size([state.loader for state in states], self.size)
        if split not in self._device_batches or self._device_batches[split][0] != loaders:
            arrays = _stack_batches([loader.get_evaluation_batches(split) for loader in loaders])
            batches = [
                list(map(ops.convert_to_tensor, batch)) for batch in zip(*arrays, strict=True)
            ]
            self._device_batches[split] = loaders, batches
        _, batches = self._device_batches[split]
        outputs = [self.compiled_model.predict(tensors, batch) for batch in batches]
        with np.errstate(invalid="ignore"):
            losses = np.sum([np.asarray(loss) for _, loss in outputs], axis=0, dtype=float)
        if self.compiled_model.objective.model_loss:
            losses /= len(outputs)
        return [predictions for predictions, _ in outputs], losses

    def _create_results(self, states: list[KerasTrialState]) -> Iterator[TrialResult]:
        for state in states:
            state.finalize()
        tensors = stack_checkpoints([state.best_checkpoint for state in states], self.size)
        outputs: list[dict[str, SplitOutput]] = [{} for _ in states]
        for split in dict.fromkeys(split for state in states for split in state.scored_splits):
            batch_predictions, losses = self._predict_split(tensors, states, split)
            stacked_predictions = np.concatenate(list(map(np.asarray, batch_predictions)), axis=1)
            for slot, state in enumerate(states):
                batches = state.loader.get_evaluation_batches(split)
                scaled = state.loader.get_layout(split).gather(batches, stacked_predictions[slot])
                predictions = state.splits.unscale_predictions(scaled)
                outputs[slot][split] = SplitOutput(predictions, losses[slot])
        self._distribute_compile_seconds(states)
        return map(create_result, states, outputs, strict=True)

    def _distribute_compile_seconds(self, states: list[KerasTrialState]) -> None:
        for state in states:
            state.compile_seconds += self.compiled_model.compile_seconds / len(states)
        self.compiled_model.compile_seconds = 0


def _stack_batches(batches_by_slot: Sequence[Batches]) -> list[Array]:
    """Return (micro-batches, cohort, ...) arrays."""
    columns = zip(*(batches.arrays for batches in batches_by_slot), strict=True)
    return [column[0][:, None] if len(column) == 1 else np.stack(column, 1) for column in columns]
