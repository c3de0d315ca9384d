"""Keras optimizers that run as pure functions."""

from collections.abc import Callable
from math import isclose

import keras
from keras import ops
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.optimizers.base_optimizer import BaseOptimizer

from archsweep.core.graph import Tensor
from archsweep.core.training import NameOrCallable, Training
from archsweep.engine.keras.model_building import get_compile_arguments


class TorchAdam(keras.optimizers.Adam):
    """Adam that adds `epsilon` after the bias correction, as PyTorch does."""

    def __init__(self, epsilon: float = 1e-8, **settings: object) -> None:
        super().__init__(epsilon=epsilon, **settings)

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        epsilon: float = self.__dict__["epsilon"]
        step = ops.cast(self.iterations + 1, variable.dtype)
        bias_correction = ops.sqrt(1 - ops.power(ops.cast(self.beta_2, variable.dtype), step))
        self.epsilon = epsilon * bias_correction
        super().update_step(gradient, variable, learning_rate)
        self.epsilon = epsilon


class _StatelessOptimizer(keras.optimizers.Optimizer):
    """Goes last in an optimizer's bases, and replaces what bypasses a StatelessScope."""

    # On TensorFlow, Keras overrides these with versions that write to tf.Variables directly.
    assign = BaseOptimizer.assign
    assign_add = BaseOptimizer.assign_add
    assign_sub = BaseOptimizer.assign_sub
    _var_key = BaseOptimizer._var_key
    _apply_weight_decay = BaseOptimizer._apply_weight_decay
    _backend_update_step = BaseOptimizer._backend_update_step
    _overwrite_model_variables_with_average_value = (
        BaseOptimizer._overwrite_model_variables_with_average_value
    )

    def _backend_apply_gradients(
        self, gradients: list[Tensor], variables: list[keras.Variable]
    ) -> None:
        def update(gradients: list[Tensor]) -> None:
            gradients = self._clip_gradients(gradients)
            self._apply_weight_decay(variables)
            self._backend_update_step(gradients, variables, self.learning_rate)

        if step_count := self.gradient_accumulation_steps:
            totals = [self._accumulated_gradients[self._get_variable_index(v)] for v in variables]
            for total, gradient in zip(totals, gradients, strict=True):
                total.assign_add(gradient)

            def apply_totals() -> None:
                update([total / step_count for total in totals])
                self._backend_reset_gradient_accumulators()

            _assign_if((self._iterations + 1) % step_count == 0, apply_totals)
        else:
            update(gradients)
        if self.use_ema:
            self._update_model_variables_moving_average(self._trainable_variables)
            if self.ema_overwrite_frequency:
                _assign_if(
                    (self.iterations + 1) % self.ema_overwrite_frequency == 0,
                    lambda: self._overwrite_model_variables_with_average_value(variables),
                )


def _assign_if(condition: Tensor, assign: Callable[[], None]) -> None:
    """Keep the updates of `assign` only if `condition`. They could not leave an `ops.cond`."""
    values = get_stateless_scope().state_mapping
    previous_values = dict(values)
    assign()
    for key, previous in previous_values.items():
        if values[key] is not previous:
            values[key] = ops.where(condition, values[key], previous)


# The initial state of these does not depend on the weights.
_CONSTANT_STATE_CLASSES = (
    *(keras.optimizers.Adam, keras.optimizers.AdamW, TorchAdam, keras.optimizers.Adamax),
    *(keras.optimizers.Adagrad, keras.optimizers.Nadam, keras.optimizers.RMSprop),
    keras.optimizers.SGD,
)


def create_optimizer(training: Training, model: keras.Model) -> keras.Optimizer:
    """Build the optimizer of `training`, or that which `model` was compiled with, for `model`.

    Its `apply` works in a StatelessScope. A setting that it would ignore raises ValueError.
    """
    optimizer = resolve_optimizer(training, model)
    optimizer_class = type(optimizer)
    if not optimizer.built:  # a builder may compile all its models with one instance
        bases = optimizer_class, _StatelessOptimizer
        optimizer.__class__ = type(optimizer_class.__name__, bases, {})
        optimizer.build(model.trainable_variables)
        return optimizer
    raise ValueError("the optimizer is already built. Create a new one for each model")


def resolve_optimizer(training: Training, model: keras.Model) -> keras.Optimizer:
    """Return the unbuilt optimizer of `training` or of `model`. Raise ValueError on a conflict."""
    optimizer = _get_compiled_optimizer(training, model)
    if optimizer is None:
        factory = _resolve_factory(training.optimizer)
        optimizer = factory(learning_rate=training.learning_rate, **training.optimizer_settings)
    wrappers = keras.optimizers.LossScaleOptimizer, getattr(keras.optimizers, "MultiOptimizer", ())
    if not isinstance(optimizer, keras.Optimizer) or isinstance(optimizer, wrappers):
        raise TypeError(f"expected one plain Keras optimizer, received {type(optimizer).__name__}")
    if type(optimizer).__name__ == "ScheduleFreeAdamW" and keras.backend.backend() == "tensorflow":
        # There `fit` reads the previous momentum through a reference, after it has changed.
        raise ValueError(
            "ScheduleFreeAdamW is not supported on TensorFlow, where Keras' updates differ from "
            "the published algorithm. Set KERAS_BACKEND=jax"
        )
    if training.clip_norm is not None:
        if optimizer.clipnorm or optimizer.clipvalue or optimizer.global_clipnorm:
            raise ValueError("training.clip_norm is set, but the optimizer clips too. Remove one")
        optimizer.global_clipnorm = training.clip_norm
    if training.weight_decay is not None:
        optimizer.weight_decay = training.weight_decay
    if has_own_schedule(optimizer) and (training.schedule != "constant" or training.warmup_share):
        raise ValueError(
            "training.schedule or warmup_share is set, but the optimizer has its own schedule"
        )
    if optimizer.use_ema and training.restores_best and not optimizer.ema_overwrite_frequency:
        raise ValueError(
            "use_ema has no effect when the best epoch is restored. Set restore_best = false"
        )
    is_float16 = any(layer.compute_dtype == "float16" for layer in model._flatten_layers())
    if is_float16 and not optimizer.loss_scale_factor:
        raise ValueError(
            "the model computes in float16, and there is no dynamic loss scaling. Use "
            "mixed_bfloat16, or set the optimizer's loss_scale_factor"
        )
    return optimizer


def has_own_schedule(optimizer: keras.Optimizer) -> bool:
    """Return whether `optimizer` computes its learning rate, which can then not be assigned."""
    return not isinstance(optimizer._learning_rate, keras.Variable)


def has_constant_initial_state(optimizer: keras.Optimizer) -> bool:
    """Return whether the variables of the built `optimizer` start the same for any weights."""
    return type(optimizer).__bases__[0] in _CONSTANT_STATE_CLASSES


def compute_rate_scale(optimizer: keras.Optimizer, training: Training) -> float:
    """Return the peak learning rate of `optimizer` as a multiple of that of `training`."""
    if has_own_schedule(optimizer):
        return 1.0
    scale = float(optimizer.learning_rate.numpy()) / training.learning_rate
    return 1.0 if isclose(scale, 1, rel_tol=1e-6) else scale


def _resolve_factory(definition: NameOrCallable) -> Callable[..., keras.Optimizer]:
    if not isinstance(definition, str):
        return definition
    return TorchAdam if definition == "torch_adam" else getattr(keras.optimizers, definition)


def _get_compiled_optimizer(training: Training, model: keras.Model) -> keras.Optimizer | None:
    if (argument := get_compile_arguments(model).get("optimizer")) is None:
        return None
    optimizer, is_name = keras.optimizers.get(argument), isinstance(argument, str)
    explicit, class_name = training.model_fields_set, type(optimizer).__name__
    if is_name and training.optimizer == class_name and explicit & {"optimizer", "learning_rate"}:
        return None  # the study names the same optimizer, and configures it
    conflicts = explicit & {"optimizer_settings"}
    if "optimizer" in explicit and training.optimizer != class_name:
        conflicts.add("optimizer")
    if "learning_rate" in explicit:
        if is_name:
            optimizer.learning_rate = training.learning_rate
        elif has_own_schedule(optimizer) or compute_rate_scale(optimizer, training) != 1:
            conflicts.add("learning_rate")
    if not is_name and optimizer.weight_decay not in (None, training.weight_decay):
        conflicts |= explicit & {"weight_decay"}
    if conflicts:
        raise ValueError(
            f"training.{min(conflicts)} conflicts with the {class_name} optimizer that the builder "
            "gives to compile. Remove one of them"
        )
    return optimizer
