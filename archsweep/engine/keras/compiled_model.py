"""A model and its optimizer as two compiled functions: train an epoch, and predict a batch."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from archsweep.core.examples import Array
from archsweep.core.graph import Tensor
from archsweep.core.trial import Trial
from archsweep.data.splits import Splits
from archsweep.engine.common.stopwatch import Stopwatch
from archsweep.engine.common.trial_state import MAX_WEIGHT_MAGNITUDE
from archsweep.engine.keras import backend
from archsweep.engine.keras.dropout import patch_dropout_layers
from archsweep.engine.keras.model_building import build_model, draw_build_seed
from archsweep.engine.keras.model_probe import ModelProbe, ModelReference
from archsweep.engine.keras.objective import Objective
from archsweep.engine.keras.optimizers import compute_rate_scale, create_optimizer, has_own_schedule
from archsweep.engine.keras.outputs import detect_output_type
from archsweep.engine.keras.padding import check_padding, takes_mask
from archsweep.engine.selection import select_engine

type Tensors = list[Tensor]
type _Gradients = tuple[Tensor, Tensors, Tensors]
"""The loss, the updated non-trainable variables, and the gradients of the trainable ones."""

_MAX_CACHED_MODELS = 16
_PROBE_EXAMPLE_COUNT = 4
_model_cache: dict[str, CompiledModel] = {}


class _ForwardPass(NamedTuple):
    loss: Tensor
    outputs: Tensor
    penalties: Tensors
    variable_values: Tensors


class CompiledModel:
    """The compiled code for all trials with the `program_key` of `trial`.

    Weights, learning rates, seeds and data are arguments. A `state` lists the model's trainable
    variables, its non-trainable ones, and then the optimizer's. States and batches have a cohort
    axis.
    """

    def __init__(self, trial: Trial) -> None:
        self._on_gpu = backend.has_gpu()
        stopwatch = self.start_stopwatch()
        selection, shapes, training = select_engine(trial), trial.shapes, trial.training.value
        builder = selection.template or trial.model.value
        self.cohort_size = selection.cohort_size
        self.is_template = selection.template is not None
        self.build_seed = draw_build_seed(trial)
        packed_model = None if self.is_template else builder.packed(shapes)
        self.is_packed = packed_model is not None
        model = packed_model or build_model(builder, shapes, self.build_seed)
        if not model.trainable_variables:
            raise ValueError("the model has no trainable weights")
        patch_dropout_layers(model)
        self.model = model
        self.takes_mask = not self.is_packed and takes_mask(model)
        # Both fast paths treat rows independently. Other models may not, as with batch
        # normalization, so they receive the last batch at its true size.
        self.accepts_padding_rows = self.is_packed or self.is_template
        splits = Splits(trial.task, trial.seed, trial.fold)
        self._probe_examples = splits.scale_examples(splits.train[:_PROBE_EXAMPLE_COUNT])
        self._shapes, self._reference = shapes, None
        plain_model = model
        if not builder.is_built_in:
            plain_model = build_model(builder, shapes) if self.is_packed else model
            self._reference = ModelReference(ModelProbe(plain_model, shapes, self._probe_examples))
        output_type = detect_output_type(
            builder, plain_model, shapes, training, self._probe_examples
        )
        if not self.accepts_padding_rows:
            check_padding(model, shapes, splits.dataset)
        self.objective = Objective(model, shapes, output_type, training)
        self.uses_weights = True
        """Whether the loss applies `Batches.weights`."""
        if model_loss := self.objective.model_loss:
            probe = ModelProbe(model, shapes, self._probe_examples)
            self.uses_weights = model_loss.reads_sample_weight(probe)
            has_weight = shapes.kind == "label" and training.positive_weight not in (1, "balanced")
            if not self.uses_weights and (has_weight or splits.train.target_mask is not None):
                name = "positive_weight" if has_weight else "the task's target_mask"
                raise ValueError(f"compute_loss ignores sample_weight, which carries {name}")
        self.optimizer = create_optimizer(training, model)
        self._rate_scale = compute_rate_scale(self.optimizer, training)
        self.variables = [*model.trainable_variables, *model.non_trainable_variables]
        self._trainable_count = len(model.trainable_variables)
        self.initial_state = [
            np.array(variable.numpy()) for variable in (*self.variables, *self.optimizer.variables)
        ]
        self._compiled_train = backend.compiled(self._train_steps)
        self._compiled_predict = backend.compiled(self._predict_batch)
        self._compiled_signatures: set[tuple[object, ...]] = set()
        self.compile_seconds = stopwatch.elapsed_seconds
        """Accumulates over compilations, until the cohort resets it."""

    def can_train(self, model: keras.Model) -> bool:
        """Return whether `model`, of the same builder, differs from this one only in weights."""
        if self._reference is None or self.is_packed:
            return True
        patch_dropout_layers(model)
        return self._reference.matches(ModelProbe(model, self._shapes, self._probe_examples))

    def finalize_state(self, state: list[Array]) -> list[Array]:
        """Return one trial's `state` as `fit` leaves it, such as with the weights' averages."""
        variables = [*self.variables, *self.optimizer.variables]
        with keras.StatelessScope(list(zip(variables, state, strict=True))) as scope:
            self.optimizer.finalize_variable_values(self.model.trainable_variables)
            return [
                np.asarray(ops.convert_to_tensor(scope.get_current_value(v))) for v in variables
            ]

    def start_stopwatch(self) -> Stopwatch:
        """Return a stopwatch for work on this model's device."""
        return Stopwatch(self._on_gpu)

    def train(
        self, state: Tensors, batches: list[Array], bounds: Array | None, rates: Array
    ) -> tuple[Tensors, Array, Array]:
        """Take one optimizer step for each row of `rates`.

        Args:
            state: The state before the first step.
            batches: `Batches.arrays`, stacked to (micro-batches, cohort, ...).
            bounds: `Batches.bounds`.
            rates: (steps, cohort) learning rates.

        Returns:
            The new state, the (steps, cohort) losses, and whether each slot's weights are
            within MAX_WEIGHT_MAGNITUDE.
        """
        arguments = state, _to_tensors(*batches), *_to_tensors(bounds, rates)
        self._ensure_compiled(self._compiled_train, [*batches, rates], *arguments, np.int32(0))
        state, losses, is_bounded = self._compiled_train(*arguments, np.int32(len(rates)))
        return state, np.asarray(losses), np.asarray(is_bounded)

    def predict(self, state: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Return the predictions of `state` on the micro-batch `batch`, and each slot's loss."""
        arguments = state[: len(self.variables)], batch
        self._ensure_compiled(self._compiled_predict, batch, *arguments)
        return self._compiled_predict(*arguments)

    def _ensure_compiled(
        self, function: Callable[..., tuple[Tensor, ...]], data: Tensors, *arguments: object
    ) -> None:
        """Make a warm-up call for new shapes of `data`, so that compiling is timed separately."""
        signature = function, *((tuple(values.shape), values.dtype) for values in data)
        if signature not in self._compiled_signatures:
            stopwatch = self.start_stopwatch()
            np.asarray(function(*arguments)[-1])
            self._compiled_signatures.add(signature)
            self.compile_seconds += stopwatch.elapsed_seconds

    def _train_steps(
        self, state: Tensors, batches: Tensors, bounds: Tensor, rates: Tensor, step_count: Tensor
    ) -> tuple[Tensors, Tensor, Tensor]:
        def run_step(index: Tensor, carry: tuple[Tensors, Tensor]) -> tuple[Tensors, Tensor]:
            state, losses = carry
            if bounds is None:
                batch = [values[index] for values in batches]
                state, loss = self._map_cohort(self._train_step, state, batch, rates[index])
            else:
                start, stop = ops.take(bounds, index), ops.take(bounds, index + 1)
                state, loss = self._map_cohort(
                    lambda *arguments: self._train_accumulated_step(start, stop, *arguments),
                    state,
                    [ops.swapaxes(values, 0, 1) for values in batches],
                    rates[index],
                )
            return state, ops.slice_update(losses, ops.stack([index, 0]), loss[None])

        state, losses = ops.fori_loop(0, step_count, run_step, (state, ops.zeros(rates.shape)))
        weights = state[: self._trainable_count]
        flat_weights = [ops.reshape(weight, (self.cohort_size, -1)) for weight in weights]
        magnitudes = ops.abs(ops.concatenate(flat_weights, 1))
        return state, losses, ops.all(magnitudes < MAX_WEIGHT_MAGNITUDE, axis=1)

    def _predict_batch(self, state: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        def predict_slot(state: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
            forward = self._run_forward(state, batch, training=False)
            return self.objective.compute_predictions(forward.outputs, batch[-2]), forward.loss

        return self._map_cohort(predict_slot, state, batch)

    def _map_cohort[R](self, function: Callable[..., R], *arguments: object) -> R:
        """Apply `function`, which handles one slot, along the cohort axis of `arguments`."""
        if self.cohort_size > 1:
            return backend.map_vectorized(function, arguments, not self.is_template)
        squeezed = keras.tree.map_structure(lambda values: ops.squeeze(values, 0), arguments)
        return keras.tree.map_structure(lambda values: values[None], function(*squeezed))

    def _train_step(self, state: Tensors, batch: Tensors, rate: Tensor) -> tuple[Tensors, Tensor]:
        return self._apply_gradients(state, rate, self._compute_gradients(state, batch))

    def _train_accumulated_step(
        self, start: Tensor, stop: Tensor, state: Tensors, batches: Tensors, rate: Tensor
    ) -> tuple[Tensors, Tensor]:
        """Take one step on the summed gradients of the micro-batches from `start` up to `stop`."""
        trainable = state[: self._trainable_count]

        def accumulate(index: Tensor, carry: _Gradients) -> _Gradients:
            total_loss, non_trainable, totals = carry
            batch = [values[index] for values in batches]
            penalty_weight = ops.cast(index == start, "float32")  # once for each batch
            loss, non_trainable, gradients = self._compute_gradients(
                [*trainable, *non_trainable], batch, penalty_weight
            )
            total_loss = total_loss + loss
            totals = [total + gradient for total, gradient in zip(totals, gradients, strict=True)]
            return total_loss, non_trainable, totals

        non_trainable = state[self._trainable_count : len(self.variables)]
        initial = ops.zeros(()), non_trainable, [ops.zeros_like(weight) for weight in trainable]
        return self._apply_gradients(state, rate, ops.fori_loop(start, stop, accumulate, initial))

    def _compute_gradients(
        self, state: Tensors, batch: Tensors, penalty_weight: Tensor = 1.0
    ) -> _Gradients:
        count = self._trainable_count

        def compute_loss(trainable: Tensors) -> tuple[Tensor, tuple[Tensor, Tensors]]:
            values = [*trainable, *state[count : len(self.variables)]]
            forward = self._run_forward(values, batch, training=True)
            loss = forward.loss
            for penalty in forward.penalties:
                loss = loss + penalty_weight * ops.sum(penalty)
            return self.optimizer.scale_loss(loss), (loss, forward.variable_values[count:])

        (_, (loss, non_trainable)), gradients = backend.gradient(compute_loss, state[:count])
        return loss, non_trainable, gradients

    def _run_forward(self, values: Tensors, batch: Tensors, training: bool) -> _ForwardPass:
        inputs, *extra_inputs, targets, weights = batch
        inputs = ops.cast(inputs, "float32")
        if extra_inputs:
            inputs = [inputs, *extra_inputs]
        mapping = list(zip(self.variables, values, strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            outputs = self.model(inputs, training=training)
            loss = self.objective.compute_loss(inputs, outputs, targets, weights, training)
            penalties = [] if self.objective.model_loss else self.model.losses
        new_values = [scope.get_current_value(variable) for variable in self.variables]
        return _ForwardPass(loss, outputs, penalties, new_values)

    def _apply_gradients(
        self, state: Tensors, rate: Tensor, step_result: _Gradients
    ) -> tuple[Tensors, Tensor]:
        loss, non_trainable, gradients = step_result
        variables = [*self.variables, *self.optimizer.variables]
        values = [*state[: self._trainable_count], *non_trainable, *state[len(self.variables) :]]
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            if not has_own_schedule(self.optimizer):
                self.optimizer.learning_rate.assign(rate * self._rate_scale)
            self.optimizer.apply(gradients)
        return [scope.get_current_value(variable) for variable in variables], loss


def get_compiled_model(trial: Trial) -> CompiledModel:
    """Return the compiled model of `trial`, from a least-recently-used cache."""
    key = select_engine(trial).program_key
    model = _model_cache.pop(key, None) or CompiledModel(trial)
    _model_cache[key] = model
    if len(_model_cache) > _MAX_CACHED_MODELS:
        del _model_cache[next(iter(_model_cache))]
    return model


def _to_tensors(*arrays: Array | None) -> Tensors:
    return [None if values is None else ops.convert_to_tensor(values) for values in arrays]
