"""Counter-based dropout. The backends' generators take most of a small model's training step."""

from functools import partial

import keras
from keras import layers, ops

from archsweep.core.graph import Tensor
from archsweep.engine.common.dropout_mask import compute_dropout_mask


def patch_dropout_layers(model: keras.Model) -> None:
    """Make the plain Dropout layers of `model` use `compute_dropout_mask`, with their seeds."""
    for layer in model._flatten_layers():
        if type(layer) is layers.Dropout and layer.noise_shape is None and 0 < layer.rate < 1:
            layer.call = partial(_apply_dropout, layer)


def _apply_dropout(layer: layers.Dropout, inputs: Tensor, training: bool = False) -> Tensor:
    if not training:
        return inputs
    seed, step = ops.unstack(ops.cast(layer.seed_generator.next(), "int32"))
    counter = ops.reshape(ops.arange(ops.size(inputs), dtype="int32"), ops.shape(inputs))
    mask = compute_dropout_mask(counter, seed, step, layer.rate, ops.right_shift)
    return ops.where(mask, inputs * (1 / (1 - layer.rate)), 0.0)
