"""Checks that a saved model reproduces the recorded scores on the test split."""

from collections.abc import Mapping
from math import sqrt

import numpy as np

from archsweep.core.examples import Examples, Shapes
from archsweep.core.scoring import compute_scores
from archsweep.core.trial_result import ReloadedOutput
from archsweep.utils.errors import InputError

# Multiples of `ReloadedOutput.tolerance`.
_RELATIVE_TOLERANCE = 50
_TIE_MARGIN = 10


def check_test_scores(
    shapes: Shapes, output: ReloadedOutput, test: Examples, recorded: Mapping[str, float]
) -> None:
    """Raise InputError unless `output` has the `recorded` scores.

    Args:
        shapes: The task's shapes.
        output: The saved model's predictions on `test`.
        test: The test split.
        recorded: The trial's result columns, with `threshold` for a label.
    """
    shape = test.targets.shape + (shapes.outputs,) * shapes.is_categorical
    predictions = output.predictions.reshape(shape)
    threshold = recorded["threshold"] if shapes.kind == "label" else 0.5
    with np.errstate(all="ignore"):
        scores = compute_scores(shapes, predictions, test, threshold)
    scored = predictions[test.scored_index]
    if not np.isfinite(scored).all():
        raise InputError("the saved model's predictions on the test split are not finite")

    def require(name: str, difference: float, tolerance: float) -> None:
        if not abs(difference) <= tolerance:
            raise InputError(
                f"the saved model has test {name} {scores[name]:.6g}, but the trial recorded "
                f"{recorded[name]:.6g}"
            )

    # A change of the predictions changes each of these norms by at most its own size.
    norms = {"mse": sqrt, "mae": float, "r2": lambda r2: sqrt(max(1 - r2, 0))}
    spread = float(test.targets[test.scored_index].std(dtype=float)) if shapes.is_real else 1
    for name, to_norm in norms.items():
        if name in scores:
            expected, unit = to_norm(recorded[name]), 1 if name == "r2" else spread
            tolerance = output.tolerance * (unit + _RELATIVE_TOLERANCE * expected)
            require(name, to_norm(scores[name]) - expected, tolerance)
    if shapes.is_real:
        return
    margins = scored - threshold if shapes.is_binary else np.diff(np.sort(scored)[..., -2:])
    tie_count = int(np.count_nonzero(np.abs(margins) <= _TIE_MARGIN * output.tolerance))
    tolerances = {"accuracy": tie_count / margins.size, "exact_match": tie_count / len(test)}
    tolerances |= dict.fromkeys(("tp", "fp"), tie_count) | ({} if tie_count else {"f1": 0})
    for name, tolerance in tolerances.items():
        if name in scores:
            require(name, scores[name] - recorded[name], tolerance + 1e-9)
