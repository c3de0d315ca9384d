"""The states of a cohort's trials, stacked along the first axis of each tensor."""

from functools import cached_property
from types import EllipsisType
from typing import NamedTuple

import keras
import numpy as np

from archsweep.core.examples import Array
from archsweep.core.training import NameOrCallable
from archsweep.core.trial import Trial, create_rng
from archsweep.core.trial_result import SavedModel
from archsweep.engine.common.initialization import create_initialization_rng
from archsweep.engine.common.trial_state import TrialState
from archsweep.engine.keras.compiled_model import CompiledModel, Tensors
from archsweep.engine.keras.data_loader import KerasDataLoader
from archsweep.engine.keras.metrics import compute_keras_metric
from archsweep.engine.keras.model_building import (
    build_model,
    draw_build_seed,
    get_compile_arguments,
)
from archsweep.engine.keras.objective import check_compiled_objective
from archsweep.engine.keras.optimizers import (
    create_optimizer,
    has_constant_initial_state,
    resolve_optimizer,
)
from archsweep.engine.keras.serialization import save_model


class IncompatibleModelError(Exception):
    """A trial's model differs from the compiled one in more than its weights."""


class StackedState:
    """The `tensors` of a cohort's state. They stay on the device until `arrays` is read."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    @cached_property
    def arrays(self) -> list[Array]:
        return [np.asarray(tensor) for tensor in self.tensors]


class Checkpoint(NamedTuple):
    """The state of one trial: index `slot` along the cohort axis of `stacked_state`."""

    stacked_state: StackedState
    slot: int

    def to_arrays(self) -> list[Array]:
        """Return the trial's variables on the host."""
        return [values[self.slot] for values in self.stacked_state.arrays]


def stack_checkpoints(checkpoints: list[Checkpoint], cohort_size: int) -> Tensors:
    """Stack `checkpoints` on the device, with copies of the first up to `cohort_size`."""
    stacked_state = checkpoints[0].stacked_state
    first_tensor = stacked_state.tensors[0]
    is_in_order = checkpoints == [(stacked_state, slot) for slot in range(len(checkpoints))]
    is_on_device = not isinstance(first_tensor, np.ndarray)
    if is_in_order and is_on_device and first_tensor.shape[0] == cohort_size:
        return stacked_state.tensors
    arrays = [checkpoint.to_arrays() for checkpoint in pad_to_size(checkpoints, cohort_size)]
    return [keras.ops.convert_to_tensor(np.stack(column)) for column in zip(*arrays, strict=True)]


def pad_to_size[T](items: list[T], size: int) -> list[T]:
    """Return `items`, extended to `size` by repeating the first."""
    return items + items[:1] * (size - len(items))


class KerasTrialState(TrialState[Checkpoint]):
    """The state of `trial`, which trains in `compiled_model` on the batches of `loader`."""

    def __init__(
        self, trial: Trial, compiled_model: CompiledModel, loader: KerasDataLoader
    ) -> None:
        super().__init__(trial, loader.splits)
        self.compiled_model, self.loader = compiled_model, loader
        if not compiled_model.uses_weights:
            self.odds_correction = 1
        self._model: keras.Model | None = None
        """The model that was built for this trial, if its builder has no `start`."""
        self.checkpoint = self.best_checkpoint = _to_checkpoint(self._initialize_variables())

    def get_weights(self) -> list[Array]:
        variables, weights = self.compiled_model.variables, self.compiled_model.model.weights
        values = dict(zip(map(id, variables), self.best_checkpoint.to_arrays(), strict=False))
        return [
            values[id(weight)][_get_leading_slices(shape)]
            for weight, shape in zip(weights, self.weight_shapes, strict=True)
        ]

    def finalize(self) -> None:
        """Apply to `best_checkpoint` what the optimizer does to the weights at the end of `fit`."""
        optimizer = self.compiled_model.optimizer
        has_no_effect = has_constant_initial_state(optimizer) and not optimizer.use_ema
        if not (has_no_effect or self.trial.training.value.restores_best):
            state = self.compiled_model.finalize_state(self.best_checkpoint.to_arrays())
            self.best_checkpoint = _to_checkpoint(state)

    def compute_custom_metric(
        self, definition: NameOrCallable, targets: Array, predictions: Array, threshold: float
    ) -> float:
        return compute_keras_metric(self.trial.shapes, definition, targets, predictions, threshold)

    def serialize_model(self) -> SavedModel:
        output_type = self.compiled_model.objective.output_type
        return save_model(
            self.trial,
            self.get_weights(),
            self.splits,
            self.odds_correction,
            self._model,
            output_type,
        )

    def _initialize_variables(self) -> list[Array]:
        trial, compiled_model = self.trial, self.compiled_model
        weights = trial.model.value.start(trial.shapes, create_initialization_rng(trial))
        if weights is None:
            self._model = self._build_model()
            weights = self._model.get_weights()
        self.weight_shapes = [weight.shape for weight in weights]
        weights_by_id = dict(zip(map(id, compiled_model.model.weights), weights, strict=True))
        state = list(compiled_model.initial_state)
        dropout_rng = create_rng("dropout", trial.seed, trial.fold)
        for index, variable in enumerate(compiled_model.variables):
            state[index] = np.zeros_like(state[index])
            if (weight := weights_by_id.get(id(variable))) is not None:
                state[index][_get_leading_slices(weight.shape)] = weight
            elif variable.name == "seed_generator_state":
                state[index][0] = dropout_rng.integers(2**31)
        if not has_constant_initial_state(compiled_model.optimizer):
            if self._model is None:
                self._model = build_model(trial.model.value, trial.shapes)
                self._model.set_weights(weights)
            optimizer = create_optimizer(trial.training.value, self._model)
            state[len(compiled_model.variables) :] = [np.array(v) for v in optimizer.variables]
        return state

    def _build_model(self) -> keras.Model:
        trial, compiled_model, training = self.trial, self.compiled_model, self.trial.training.value
        model = build_model(trial.model.value, trial.shapes, seed := draw_build_seed(trial))
        if get_compile_arguments(model):  # a conflict depends on more than the compiled code does
            check_compiled_objective(model, training)
            resolve_optimizer(training, model)
        can_share = compiled_model.can_train(model)
        if seed == compiled_model.build_seed and not compiled_model.is_packed:
            pairs = zip(model.get_weights(), compiled_model.model.get_weights(), strict=False)
            if not (can_share and all(np.array_equal(*pair) for pair in pairs)):
                raise ValueError(
                    "two builds with the same seed give different models. Draw random numbers "
                    "with np.random's functions or keras.random, which each trial seeds, and not "
                    "from an unseeded generator"
                )
        if not can_share:
            raise IncompatibleModelError
        return model


def _to_checkpoint(state: list[Array]) -> Checkpoint:
    return Checkpoint(StackedState([values[None] for values in state]), 0)


def _get_leading_slices(shape: tuple[int, ...]) -> tuple[slice | EllipsisType, ...]:
    """Return the index of a weight of `shape` inside its zero-padded counterpart in a template."""
    return (*map(slice, shape), ...)
