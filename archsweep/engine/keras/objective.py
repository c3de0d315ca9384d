"""Converts a model's outputs to predictions and to the loss of a batch."""

from collections.abc import Callable
from contextlib import suppress

import keras
from keras import ops

from archsweep.core.examples import Shapes
from archsweep.core.graph import Tensor
from archsweep.core.metrics import get_column_name
from archsweep.core.training import NameOrCallable, Training
from archsweep.engine.keras import backend
from archsweep.engine.keras.model_building import get_compile_arguments
from archsweep.engine.keras.model_loss import ModelLoss, has_model_loss, takes_class_indices
from archsweep.engine.keras.outputs import OutputType, to_predictions

_MEAN_REDUCTIONS = ("sum_over_batch_size", "mean")
_RECORDED_METRICS = {"acc", "accuracy", "mse", "mae", "mean_squared_error", "mean_absolute_error"}
_RECORDED_METRICS |= {
    f"{kind}_accuracy" for kind in ("binary", "categorical", "sparse_categorical")
}
_RECORDED_METRICS |= {"precision", "recall"}


class Objective:
    """The loss of `model`, whose outputs have `output_type`, under `training` on `shapes`."""

    def __init__(
        self, model: keras.Model, shapes: Shapes, output_type: OutputType, training: Training
    ) -> None:
        check_compiled_objective(model, training)
        self.shapes, self.output_type, self._loss_definition = shapes, output_type, training.loss
        self.model_loss = ModelLoss(model, shapes) if has_model_loss(model) else None
        self._loss = None
        if training.loss is not None or shapes.is_real:
            self._loss = _resolve_loss(training.loss or "mean_squared_error")

    def compute_loss(
        self, inputs: Tensor, outputs: Tensor, targets: Tensor, weights: Tensor, training: bool
    ) -> Tensor:
        """Return the loss of a batch. Only `model_loss` includes the model's penalties.

        Args:
            inputs: What the model was called on.
            outputs: What the model returned.
            targets: One micro-batch of `Batches.targets`.
            weights: One micro-batch of `Batches.weights`.
            training: The mode that the model was called in.
        """
        if self.model_loss is None:
            return ops.sum(self._compute_losses(outputs, targets, weights) * weights)
        is_one_target = self.shapes.is_real and weights.shape[1] == 1
        target_count = targets.shape[0] * (1 if is_one_target else targets.shape[1])
        sample_weight = (weights[:, 0] if weights.shape[1] == 1 else weights) * target_count

        def compute_default(y: Tensor, y_pred: Tensor, sample_weight: Tensor) -> Tensor:
            losses = self._compute_losses(y_pred, ops.reshape(y, targets.shape), weights)
            if sample_weight is not None:
                losses = losses * ops.reshape(sample_weight, (targets.shape[0], -1))
            return ops.mean(losses)

        loss = self.model_loss.compute(
            inputs, targets, outputs, sample_weight, training, compute_default
        )
        if self._loss_definition is not None and not self.model_loss.has_used_default:
            raise ValueError(
                "training.loss is set, but the model's compute_loss does not call "
                "super().compute_loss. Remove one of them"
            )
        return loss

    def compute_predictions(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the predictions for `outputs`, shaped as `targets` with an axis for classes."""
        return to_predictions(self._reshape(outputs, targets), self.output_type, self.shapes)

    def _reshape(self, outputs: Tensor, targets: Tensor) -> Tensor:
        shape = tuple(targets.shape)
        if self.shapes.is_categorical:
            shape += (self.shapes.outputs,)
        return ops.reshape(ops.cast(outputs, "float32"), shape)

    def _find_logits(self, outputs: Tensor, targets: Tensor) -> Tensor | None:
        """As in `fit`, a cross-entropy bypasses a final activation, which may be saturated."""
        if self.output_type is OutputType.PREDICTIONS:
            logits = None if self.shapes.is_real else backend.find_logits(outputs)
            return None if logits is None else self._reshape(logits, targets)
        outputs = self._reshape(outputs, targets)
        if self.output_type is OutputType.LOGITS:
            return outputs
        return outputs - ops.log(ops.maximum(-ops.expm1(outputs), 1e-30))

    def _compute_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Return (rows, targets) losses. A real vector is one target, unless it has a mask."""
        shapes, logits = self.shapes, self._find_logits(outputs, targets)
        if self._loss is None:
            from_logits = logits is not None
            values = logits if from_logits else self._reshape(outputs, targets)
            if shapes.is_binary:
                return ops.binary_crossentropy(ops.cast(targets, "float32"), values, from_logits)
            targets = ops.cast(targets, "int32")
            return ops.sparse_categorical_crossentropy(targets, values, from_logits)

        predictions = self.compute_predictions(outputs, targets)
        if self._loss_definition == "mean_squared_error" and shapes.is_binary:
            # Equal to the general case, without the reshapes that keep XLA from vectorizing.
            return ops.square(predictions - ops.cast(targets, "float32"))
        y_true, y_pred = to_keras_arguments(shapes, self._loss, targets, predictions)
        if shapes.is_real and weights.shape[1] > 1:
            y_true, y_pred = ops.reshape(y_true, (-1, 1)), ops.reshape(y_pred, (-1, 1))
        if getattr(self._loss, "from_logits", False) and not shapes.is_real:
            if logits is None:
                raise ValueError("training.loss has from_logits=True, but the model has no logits")
            y_pred = ops.reshape(logits, y_pred.shape)
        elif logits is not None:
            with suppress(AttributeError):  # a JAX tracer takes no attribute, in `fit` neither
                y_pred._keras_logits = ops.reshape(logits, y_pred.shape)
        function = self._loss.call if isinstance(self._loss, keras.losses.Loss) else self._loss
        losses = function(y_true, y_pred)
        if tuple(losses.shape[:1]) != tuple(y_pred.shape[:1]):
            raise ValueError(
                f"training.loss must return one value for each of the {y_pred.shape[0]} rows, "
                f"received shape {tuple(losses.shape)}. Reduce over axis=-1 only"
            )
        losses = ops.mean(ops.reshape(losses, (y_pred.shape[0], -1)), axis=1)
        return ops.reshape(losses, (targets.shape[0], -1))


def check_compiled_objective(model: keras.Model, training: Training) -> None:
    """Raise ValueError if the loss or metrics that `model` was compiled with would be ignored."""
    arguments = get_compile_arguments(model)
    if "loss" in arguments and training.loss is not None:
        raise ValueError("the loss is given both to compile and as training.loss. Remove one")
    recorded = _RECORDED_METRICS.union(map(get_column_name, training.metrics))
    metrics = [arguments.get(key, []) for key in ("metrics", "weighted_metrics")]
    for name in map(get_column_name, keras.tree.flatten(metrics)):
        if name not in recorded:
            raise ValueError(
                f"the metric {name!r} is given to compile, which does not record it. "
                "List it under training.metrics"
            )


def to_keras_arguments(
    shapes: Shapes, function: object, targets: Tensor, predictions: Tensor
) -> tuple[Tensor, Tensor]:
    """Return y_true and y_pred for the loss or metric `function`, with one target in each row.

    Args:
        shapes: The task's shapes.
        function: It gets one-hot classes, unless its name contains "sparse".
        targets: Values or class indices.
        predictions: Shaped as `targets`, with a trailing axis for classes.
    """
    predictions = ops.reshape(predictions, (-1, 1 if shapes.is_binary else shapes.outputs))
    if shapes.is_categorical:
        targets = ops.reshape(ops.cast(targets, "int32"), (-1,))
        if takes_class_indices(function):
            return targets, predictions
        targets = ops.one_hot(targets, shapes.outputs)
    return ops.reshape(ops.cast(targets, "float32"), predictions.shape), predictions


def _resolve_loss(definition: NameOrCallable) -> Callable[..., Tensor]:
    loss = getattr(keras.losses, definition) if isinstance(definition, str) else definition
    loss = loss() if isinstance(loss, type) else loss
    if isinstance(loss, keras.losses.Loss):
        if loss.reduction not in _MEAN_REDUCTIONS:
            raise ValueError(
                f"training.loss has reduction={loss.reduction!r}, but a study's loss is a mean. "
                "Give it to the model's compile instead"
            )
        if type(loss).__call__ is not keras.losses.Loss.__call__:
            raise ValueError("training.loss overrides __call__. Define call instead")
    return loss
