"""Determines from a model's behavior whether it outputs logits, predictions or their logarithms."""

from enum import Enum

import keras
import numpy as np
from keras import ops

from archsweep.core.builder import Builder
from archsweep.core.examples import Examples, Shapes
from archsweep.core.graph import Tensor
from archsweep.core.training import Training
from archsweep.engine.keras.model_loss import ModelLoss, has_model_loss
from archsweep.engine.keras.model_probe import ModelProbe, to_float_array

_GAINS = (4, 32, 2, 256)  # of the random weights, in turn
_MAX_DRAWS = 24
_TOLERANCE = 0.02  # for rounding in bfloat16
_LOWEST_ACTIVATION = -1.8  # SELU's bound is the lowest of the one-sided activations


class OutputType(Enum):
    """What a model's outputs stand for."""

    LOGITS = "logits"
    """Log-probabilities of classes are logits too."""
    PREDICTIONS = "predictions"
    """Probabilities, real values, or whatever else is scored as it is."""
    LOG_PROBABILITIES = "log-probabilities"
    """Of binary targets."""


def detect_output_type(
    builder: Builder,
    model: keras.Model,
    shapes: Shapes,
    training: Training,
    examples: Examples | None,
) -> OutputType:
    """Return the type of the outputs of `model`, from their range under random weights.

    Args:
        builder: An `own_activation` of its class itself has precedence.
        model: The model of `builder`.
        shapes: The task's shapes.
        training: An explicit loss also accepts outputs that are not probabilities.
        examples: Some scaled examples. None: use synthetic inputs.

    Raises:
        ValueError: The outputs fit none of the types.
    """
    if shapes.is_real:
        return OutputType.PREDICTIONS
    declared = builder.own_activation()
    if builder.is_built_in or (declared is not None and "own_activation" in vars(type(builder))):
        return OutputType.PREDICTIONS if declared else OutputType.LOGITS
    probe = ModelProbe(model, shapes, examples)
    output_type, training_type = (_classify_outputs(probe, shapes, mode) for mode in (False, True))
    if training_type is not output_type:
        names = [one.value if one else "other values" for one in (training_type, output_type)]
        raise ValueError(
            f"the model outputs {names[0]} with training=True, but {names[1]} with "
            "training=False. Return the same kind of value in both modes"
        )
    if output_type in (OutputType.LOGITS, None) and has_model_loss(model):
        expects_logits = ModelLoss(model, shapes).expects_logits(probe)
        if expects_logits is not None:
            return OutputType.LOGITS if expects_logits else OutputType.PREDICTIONS
    if declared and output_type is OutputType.LOGITS:
        raise ValueError(
            f"{type(builder).__name__} inherits own_activation() = True, but its outputs are "
            "unbounded, as logits are. Define own_activation in this class"
        )
    if output_type is None and training.loss is None and not declared:
        raise ValueError(
            "the model's outputs are neither logits nor probabilities: they are bounded as by a "
            "final relu or tanh, which cross-entropy cannot take. Remove that activation, set "
            "training.loss, or define Builder.own_activation"
        )
    return output_type or OutputType.PREDICTIONS


def to_predictions(outputs: Tensor, output_type: OutputType, shapes: Shapes) -> Tensor:
    """Convert `outputs` of `output_type`, with classes on the last axis, to predictions."""
    if output_type is OutputType.PREDICTIONS:
        return outputs
    if output_type is OutputType.LOG_PROBABILITIES:
        return ops.exp(outputs)
    return ops.sigmoid(outputs) if shapes.is_binary else ops.softmax(outputs)


def _classify_outputs(probe: ModelProbe, shapes: Shapes, training: bool) -> OutputType | None:
    # A frozen head may bound the logits, so it gets random weights too if there is no result.
    for include_frozen in False, True:
        rng, low, high = np.random.default_rng(0), np.inf, -np.inf
        is_normalized = shapes.is_categorical
        for draw in range(_MAX_DRAWS):
            values = probe.draw_values(rng, _GAINS[draw % len(_GAINS)], include_frozen)
            rows = to_float_array(probe.run(values, training)[0])
            rows = rows.reshape(-1, shapes.class_count or 1).astype(float)
            if not (rows := rows[np.isfinite(rows).all(axis=1)]).size:
                continue
            low, high = min(low, rows.min()), max(high, rows.max())
            is_normalized = is_normalized and np.allclose(rows.sum(axis=1), 1, atol=_TOLERANCE)
            is_probability = is_normalized or (low >= 0 and high <= 1 + _TOLERANCE)
            if is_probability and draw >= len(_GAINS) - 1:
                return OutputType.PREDICTIONS
            is_two_sided = high > 1 + _TOLERANCE or shapes.is_categorical
            if low < _LOWEST_ACTIVATION and is_two_sided and not is_normalized:
                return OutputType.LOGITS
        if low < _LOWEST_ACTIVATION and high <= 1e-5:
            return OutputType.LOG_PROBABILITIES
    return None
