"""The standard metrics, as pure functions on arrays."""

import numpy as np

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.core.graph import Tensor

type Scores = dict[str, float]
"""Values by metric name."""


def compute_scores(
    shapes: Shapes, predictions: Array, examples: Examples, threshold: float = 0.5
) -> Scores:
    """Compute the standard metrics, except the loss.

    Args:
        shapes: Selects the metrics.
        predictions: Probabilities or real values shaped as the targets, with a trailing class
            axis for categorical targets.
        examples: The targets and their mask.
        threshold: The lowest probability that counts as positive, for binary targets.
    """
    targets, mask = examples.targets, examples.target_mask
    if shapes.is_real:
        return _score_regression(predictions, targets, mask)
    predicted = decode_predictions(shapes, predictions, threshold)
    is_wrong = predicted != targets
    if mask is not None:
        is_wrong &= mask
        predictions, predicted, targets = predictions[mask], predicted[mask], targets[mask]
    score_classes = _score_binary if shapes.is_binary else _score_categorical
    has_error = np.einsum("ij->i", is_wrong.reshape(len(is_wrong), -1))  # faster than `any`
    if mask is not None:
        has_error = has_error[mask.reshape(len(mask), -1).any(axis=1)]
    return {
        "accuracy": 1 - _divide(np.count_nonzero(is_wrong), targets.size),
        **score_classes(predictions, predicted.ravel(), targets.ravel()),
        "exact_match": 1 - float(has_error.mean()),
    }


def decode_predictions(shapes: Shapes, predictions: Array, threshold: float = 0.5) -> Array:
    """Convert `predictions` to targets of `shapes`, by argmax or by `threshold`."""
    if shapes.is_binary:
        return (predictions >= threshold).view(np.uint8)
    return predictions if shapes.is_real else predictions.argmax(axis=-1)


def find_best_threshold(probabilities: Array, labels: Array) -> float:
    """Return the positive threshold on `probabilities` with the best F1 on `labels`.

    It is 0.5 if that is among the best, and else halfway between two adjacent probabilities.
    """
    values, indices, counts = np.unique(probabilities, return_inverse=True, return_counts=True)
    # Entry i is for a threshold in (lower[i], values[i]].
    true_positives = np.bincount(indices, labels)[::-1].cumsum()[::-1]
    f1 = 2 * true_positives / (counts[::-1].cumsum()[::-1] + labels.sum(dtype=int)) * (values > 0)
    if not f1.any():
        return 0.5
    is_best = f1 == f1.max()
    upper, lower = values[is_best], np.maximum(np.insert(values[:-1], 0, 0), 0)[is_best]
    middle = (lower + upper) / 2
    thresholds = np.where((lower < 0.5) & (upper >= 0.5), 0.5, middle)
    thresholds = np.where(thresholds > lower, thresholds, upper)  # adjacent floats have no middle
    return float(thresholds[np.abs(thresholds - 0.5).argmin()])


def correct_odds(probabilities: Tensor, positive_weight: float) -> Tensor:
    """Divide the odds of `probabilities` by the `positive_weight` that they were trained with."""
    return probabilities / (probabilities + (1 - probabilities) * positive_weight)


def count_dead_outputs(predictions: Array, targets: Array) -> int:
    """Count the columns that are zero in all `predictions`, but not in all `targets`."""
    return int(np.count_nonzero(~predictions.any(axis=0) & targets.any(axis=0)))


def _divide(numerator: float | np.number, denominator: float | np.number) -> float:
    return float(numerator / denominator) if denominator else 0.0


def _score_binary(probabilities: Array, predicted: Array, targets: Array) -> Scores:
    predicted_count, target_count = int(np.count_nonzero(predicted)), int(np.count_nonzero(targets))
    true_positives = int(np.count_nonzero(np.logical_and(predicted, targets)))
    errors = np.subtract(probabilities.ravel(), targets, dtype="float32")
    return {
        "precision": _divide(true_positives, predicted_count),
        "recall": _divide(true_positives, target_count),
        "f1": _divide(2 * true_positives, predicted_count + target_count),
        "mse": _divide(np.square(errors).sum(dtype=float), errors.size),
        "tp": true_positives,
        "fp": predicted_count - true_positives,
        "fn": target_count - true_positives,
        "tn": targets.size - predicted_count - target_count + true_positives,
    }


def _score_categorical(probabilities: Array, predicted: Array, targets: Array) -> Scores:
    """Macro-average over the classes that occur in `targets` or `predicted`."""
    class_count = probabilities.shape[-1]
    targets = targets.astype(np.intp)
    predicted_counts, target_counts, true_positives = (
        np.bincount(values, minlength=class_count)
        for values in (predicted, targets, targets[predicted == targets])
    )
    errors = probabilities.reshape(-1, class_count).astype("float32")
    errors[np.arange(len(errors)), targets] -= 1
    total_counts = predicted_counts + target_counts

    def average(numerators: Array, denominators: Array) -> float:
        ratios = numerators / np.maximum(denominators, 1)
        return _divide(ratios.sum(), np.count_nonzero(total_counts))

    return {
        "precision": average(true_positives, predicted_counts),
        "recall": average(true_positives, target_counts),
        "f1": average(2 * true_positives, total_counts),
        "mse": _divide(np.square(errors, out=errors).sum(dtype=float), errors.size),
    }


def _score_regression(predictions: Array, targets: Array, mask: Array | None) -> Scores:
    targets = np.ma.masked_array(targets, False if mask is None else ~mask, dtype=float)
    errors = predictions - targets
    residual, variance = (errors**2).mean(axis=0), targets.var(axis=0)
    r2 = np.where(variance > 0, 1 - residual / np.where(variance > 0, variance, 1), residual == 0)
    r2 = r2[targets.count(axis=0) > 0]
    return {
        "mse": float((errors**2).mean()),
        "mae": float(np.abs(errors).mean()),
        "r2": float(r2.mean()),
    }
