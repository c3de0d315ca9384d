"""Computes the entries of `Training.metrics`: Keras' metrics and the user's."""

import re
from dataclasses import replace

import keras
import numpy as np
from keras import ops

from archsweep.core.examples import Array, Shapes
from archsweep.core.metrics import get_column_name
from archsweep.core.scoring import decode_predictions
from archsweep.core.training import NameOrCallable
from archsweep.engine.keras.objective import to_keras_arguments
from archsweep.utils.errors import InputError

# The patterns match the lower-case names of Keras' metrics without underscores.
_THRESHOLDED = r"binary(accuracy|iou)|(true|false)(positives|negatives)"
_ELEMENTWISE = r".*error|huber|logcosh|poisson|(squared)?hinge"


def compute_keras_metric(
    shapes: Shapes, definition: NameOrCallable, targets: Array, predictions: Array, threshold: float
) -> float:
    """Compute a custom metric.

    Args:
        shapes: The task's shapes.
        definition: An entry of `Training.metrics`.
        targets: The scored targets. Real targets are flat if a mask excludes part of a row.
        predictions: The probabilities or real values for `targets`.
        threshold: For binary targets. A metric instance that has its own keeps it.
    """
    metric = getattr(keras.metrics, definition) if isinstance(definition, str) else definition
    has_default_arguments = hasattr(metric, "__name__")
    metric = metric() if isinstance(metric, type) else metric
    is_keras = (getattr(metric, "__module__", None) or "").startswith("keras.")
    name = get_column_name(metric).replace("_", "") if is_keras else ""
    if shapes.is_real and shapes.outputs > 1 and targets.ndim == 1:
        if not re.fullmatch(_ELEMENTWISE, name):
            raise InputError("it needs entire rows of targets, but target_mask excludes columns")
        shapes = replace(shapes, outputs=1)

    is_thresholded = has_default_arguments and bool(re.fullmatch(_THRESHOLDED, name))
    if shapes.is_binary and isinstance(metric, keras.metrics.FBetaScore) and not metric.threshold:
        # Without a threshold it takes the argmax, which is always the only column.
        metric = keras.metrics.FBetaScore(beta=metric.beta, threshold=0.5)
        is_thresholded = True
    if shapes.is_binary and is_thresholded:
        predictions = decode_predictions(shapes, predictions, threshold).astype("float32")
    elif _takes_logits(metric) and not shapes.is_real:
        predictions = _to_logits(shapes, predictions)

    if isinstance(metric, keras.metrics.IoU) and not isinstance(metric, keras.metrics.BinaryIoU):
        predicted = decode_predictions(shapes, predictions, threshold)
        pairs = (targets, metric.sparse_y_true), (predicted, metric.sparse_y_pred)
        y_true, y_pred = (
            ids.ravel() if is_sparse else ops.one_hot(ids.ravel().astype("i4"), metric.num_classes)
            for ids, is_sparse in pairs
        )
    else:
        y_true, y_pred = to_keras_arguments(shapes, metric, targets, predictions)
    y_true, y_pred = ops.convert_to_numpy(y_true), ops.convert_to_numpy(y_pred)
    if name.endswith("correlation") and y_pred.shape[1] == 1:
        # Keras correlates the columns of each row.
        metric, y_true, y_pred = getattr(keras.metrics, get_column_name(metric)), y_true.T, y_pred.T
    if isinstance(metric, keras.metrics.Metric):
        metric.reset_state()
    return float(ops.mean(metric(y_true, y_pred)))


def _takes_logits(metric: object) -> bool:
    attributes = getattr(metric, "__dict__", {})
    arguments = attributes | attributes.get("_fn_kwargs", {}) | getattr(metric, "keywords", {})
    return bool(arguments.get("from_logits") or arguments.get("_from_logits"))


def _to_logits(shapes: Shapes, probabilities: Array) -> Array:
    limits = np.finfo("float32")
    probabilities = np.clip(probabilities.astype(float), limits.tiny, 1 - limits.epsneg)
    logits = np.log(probabilities) - (np.log1p(-probabilities) if shapes.is_binary else 0)
    return logits.astype("float32")
