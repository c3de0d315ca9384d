"""Wraps a trained model so that it takes unscaled inputs, and returns predictions."""

import keras
import numpy as np
from keras import layers, ops

from archsweep.core.examples import Array
from archsweep.core.graph import Tensor
from archsweep.core.scoring import correct_odds
from archsweep.engine.keras.outputs import OutputType, to_predictions
from archsweep.engine.keras.padding import takes_mask
from archsweep.storage.export_data import ExportData, Padding

_MAX_FLOAT32_OFFSET = 50  # in standard deviations; beyond it, float32 rounding shows in scores


def wrap_model(
    model: keras.Model, output_type: OutputType, data: ExportData, odds_correction: float
) -> keras.Model:
    """Return `model`, whose outputs have `output_type`, with the scaling and mask of `data`.

    The odds of a label are divided by `odds_correction`.
    """
    shapes, scaling = data.metadata.shapes, data.scaling
    declared_inputs = getattr(model, "inputs", None)
    declared_shape = declared_inputs[0].shape[1:] if declared_inputs else shapes.input_shape
    is_any_length = shapes.length is not None and declared_shape[0] is None
    input_shape = (None, *shapes.input_shape[1:]) if is_any_length else shapes.input_shape
    dtype = "float32"
    if scaling is not None and not np.can_cast(data.test.inputs.dtype, dtype):
        dtype = _select_dtype(scaling.input_mean, scaling.input_scale)
    wrapper_inputs = inputs = keras.Input(input_shape, dtype=dtype, name="input")

    resets_padding = scaling is not None and data.padding is not Padding.NONE
    if takes_mask(model) or resets_padding:
        step_axes = tuple(range(2, len(inputs.shape))) if shapes.step_shape else -1
        if data.padding is Padding.NONE:
            mask = ops.cast(ops.ones_like(ops.sum(inputs, axis=step_axes)), "bool")
        elif data.padding is Padding.ZEROS:
            mask = ops.any(ops.not_equal(inputs, 0), axis=step_axes)
        else:
            mask = keras.Input(input_shape[:1], dtype="bool", name="mask")
            wrapper_inputs = [inputs, mask]
    if scaling is not None:
        if scaling.input_fill is not None:
            inputs = ops.where(ops.isnan(inputs), scaling.input_fill.astype(dtype), inputs)
        inputs = _standardize(inputs, scaling.input_mean, scaling.input_scale)
    if resets_padding:
        inputs = ops.multiply(inputs, ops.expand_dims(ops.cast(mask, "float32"), step_axes))
    if len(declared_shape) != len(input_shape):  # Keras adds or drops a last axis of size 1
        inputs = layers.Reshape([size or -1 for size in declared_shape])(inputs)

    outputs = model([inputs, mask] if takes_mask(model) else inputs)
    outputs = outputs if outputs.dtype == "float32" else ops.cast(outputs, "float32")
    if shapes.per_step and shapes.kind != "bits":
        outputs = layers.Reshape((-1, shapes.outputs))(outputs)
    elif len(outputs.shape) != 2:
        outputs = layers.Reshape((-1,))(outputs)
    outputs = to_predictions(outputs, output_type, shapes)
    if odds_correction != 1:
        outputs = correct_odds(ops.clip(outputs, 0.0, 1.0), odds_correction)
    if scaling is not None and scaling.target_mean is not None:
        assert scaling.target_scale is not None
        mean, scale = scaling.target_mean, scaling.target_scale
        outputs = _rescale(outputs, scale, mean, _select_dtype(mean, scale))
    return keras.Model(wrapper_inputs, outputs)


def _select_dtype(mean: Array, scale: Array) -> str:
    has_float64 = keras.backend.backend() != "jax"
    has_large_mean = np.any(np.abs(mean) > _MAX_FLOAT32_OFFSET * np.abs(scale))
    return "float64" if has_float64 and has_large_mean else "float32"


def _standardize(inputs: Tensor, mean: Array, scale: Array) -> Tensor:
    """Keras' Normalization clamps `scale` at its epsilon, and rounds `mean` to float32."""
    mean, scale, dtype = np.asarray(mean, float), np.asarray(scale, float), inputs.dtype
    rounded_mean = mean.astype(dtype)  # subtracting it from a nearby value is exact
    centered = _rescale(inputs, np.ones(()), -rounded_mean, dtype)
    return _rescale(centered, 1 / scale, (rounded_mean - mean) / scale, "float32")


def _rescale(values: Tensor, scale: Array, offset: Array, dtype: str) -> Tensor:
    # TensorFlow would round a list to float32.
    arguments = (np.array(one, dtype, ndmin=1) for one in (scale, offset))
    return layers.Rescaling(*arguments, dtype=dtype)(values)
