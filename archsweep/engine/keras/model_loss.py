"""The loss that a model brings itself: through `compile`, or by overriding `compute_loss`."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from archsweep.core.examples import Array, Shapes
from archsweep.core.graph import Tensor
from archsweep.engine.keras.model_building import get_compile_arguments, is_overridden
from archsweep.engine.keras.model_probe import ModelProbe

type LossFunction = Callable[[Tensor, Tensor, Tensor], Tensor]
"""(y, y_pred, sample_weight) -> the scalar loss of a batch."""

_CONFIDENT_LOGIT = 8.0


def has_model_loss(model: keras.Model) -> bool:
    """Return whether `model` defines its loss."""
    return "loss" in get_compile_arguments(model) or is_overridden(model, "compute_loss")


def takes_class_indices(function: object) -> bool:
    """Return whether the loss or metric `function` takes class indices, and not one-hot rows."""
    name = getattr(function, "name", None) or getattr(function, "__name__", function)
    return any("sparse" in str(one).lower() for one in (name, type(function).__name__))


class ModelLoss:
    """Calls `compute_loss` of `model` as `fit` does, on targets of `shapes`."""

    def __init__(self, model: keras.Model, shapes: Shapes) -> None:
        self._model, self._shapes = model, shapes
        compiled_losses = keras.tree.flatten(get_compile_arguments(model).get("loss", []))
        self.is_compiled = bool(compiled_losses)
        self._is_one_hot = self.is_compiled and not takes_class_indices(compiled_losses[0])
        self.has_used_default = False
        """Whether `compute_loss` has called Keras' version of it, without a compiled loss."""

    def compute(
        self,
        inputs: Tensor,
        targets: Tensor,
        outputs: Tensor,
        sample_weight: Tensor,
        training: bool,
        default: LossFunction,
    ) -> Tensor:
        """Return the scalar loss of a batch, with the model's penalties.

        Args:
            inputs: What the model was called on.
            targets: (rows, targets) values or class indices.
            outputs: What the model returned.
            sample_weight: Passed on.
            training: Passed on.
            default: Takes the role of the compiled loss, if there is none.
        """

        def compute_default(*arguments: Tensor) -> Tensor:
            self.has_used_default = True
            return default(*arguments)

        if not self.is_compiled:
            self._model._compile_loss = compute_default
        try:
            y = self._format_targets(targets, outputs)
            loss = self._model._compute_loss(inputs, y, outputs, sample_weight, training)
        finally:
            if not self.is_compiled:
                self._model._compile_loss = None
        if ops.ndim(loss):
            raise ValueError(f"compute_loss must return a scalar, received shape {loss.shape}")
        return ops.cast(loss, "float32")

    def expects_logits(self, probe: ModelProbe) -> bool | None:
        """Return whether confident logits have a lower loss than the targets themselves.

        `probe` supplies the inputs. None: the loss builds on the study's, which suits either.
        """
        losses = [self._evaluate(probe, magnitude, 1) for magnitude in (None, _CONFIDENT_LOGIT)]
        return None if self.has_used_default else losses[1] < losses[0] - 1e-3

    def reads_sample_weight(self, probe: ModelProbe) -> bool:
        """Return whether the loss depends on `sample_weight`, on the inputs of `probe`."""
        first, second = (self._evaluate(probe, -0.5, weight) for weight in (1, 0))
        return first != second

    def _evaluate(self, probe: ModelProbe, logit: float | None, sample_weight: float) -> float:
        """Return the loss of outputs that equal the targets or, with `logit`, +-`logit`."""
        weights = probe.draw_values(np.random.default_rng(0), gain=1)
        outputs, _ = probe.run(weights, training=False)
        row_count, class_count = outputs.shape[0], self._shapes.class_count
        target_count = int(np.prod(outputs.shape)) // (class_count or 1)
        targets = (np.arange(target_count) % (class_count or 2)).reshape(row_count, -1)
        values: Array = np.eye(class_count)[targets] if class_count else targets
        values = values if logit is None else logit * (2 * values - 1)
        y_pred = ops.convert_to_tensor(values.reshape(outputs.shape), "float32")
        sample_weights = ops.full((row_count,), sample_weight, "float32")

        def compute_default(y: Tensor, y_pred: Tensor, sample_weight: Tensor) -> Tensor:
            return 0.0 if sample_weight is None else ops.mean(sample_weight)

        with keras.StatelessScope(zip(probe.variables, weights, strict=True), collect_losses=True):
            return float(
                self.compute(probe.inputs, targets, y_pred, sample_weights, False, compute_default)
            )

    def _format_targets(self, targets: Tensor, outputs: Tensor) -> Tensor:
        shapes = self._shapes
        if shapes.is_categorical:
            targets = ops.cast(targets, "int32")
            if not self._is_one_hot:
                return targets if shapes.per_step else ops.squeeze(targets, 1)
            targets = ops.one_hot(targets, shapes.outputs)
        return ops.reshape(ops.cast(targets, "float32"), outputs.shape)
