"""Decide which inputs to standardize, and compute their statistics."""

import numpy as np

from archsweep import Array

from .data import InputKind


def classify_inputs(inputs: Array) -> InputKind:
    """Return whether the array `inputs` holds token ids, zero-padded sequences or other numbers."""
    if inputs.ndim > 3:
        return "numbers"
    is_float, maximum = inputs.dtype.kind == "f", inputs.max()
    has_ids = inputs.dtype.kind != "b" and inputs.min() >= 0
    has_ids = has_ids and not (is_float and (inputs != np.round(inputs)).any())
    if has_ids and _is_image(inputs, float(maximum)):
        return "numbers"
    is_padded = _has_padding(inputs)
    if has_ids and (not is_float or _has_token_distribution(inputs, is_padded)):
        return "tokens"
    return "padded" if is_padded else "numbers"


def _is_image(inputs: Array, maximum: float) -> bool:
    """Return whether the non-negative integers `inputs`, up to `maximum`, are grayscale pixels."""
    if inputs.ndim == 3 and inputs.shape[2] > 1:
        return maximum > 1 and min(inputs.shape[1:]) >= (3 if inputs.dtype == np.uint8 else 8)
    is_large = inputs.shape[1] >= 64 and inputs.dtype.kind in "uf"
    return maximum == 255 and is_large  # flattened


def _has_padding(inputs: Array) -> bool:
    if inputs.ndim == 3:
        return not inputs[:, [0, -1]].any(axis=2).all()
    # In flat inputs, zeros are padding only if they are runs of several lengths at one end.
    is_zero = inputs == 0
    for ordered in is_zero, is_zero[:, ::-1]:
        if ordered[:, 0].any():
            run_lengths = np.logical_and.accumulate(ordered, axis=1).sum(axis=1)
            if len(np.unique(run_lengths)) > 2 and run_lengths.sum() >= 0.9 * is_zero.sum():
                return True
    return False


def _has_token_distribution(inputs: Array, is_padded: bool) -> bool:
    """Return whether floats `inputs` use a dense range of ids, alike at every step."""
    if inputs.shape[2:] not in ((), (1,)) or inputs.shape[1] < 3:
        return False
    ids, means = np.unique(inputs), inputs.mean(axis=0, dtype=float)
    return 2 * len(ids) > ids[-1] and (is_padded or np.ptp(means) < 0.5 * means.mean())


def compute_medians(inputs: Array) -> Array:
    """Return the median of each feature of `inputs` without NaN, or 0 if there is only NaN."""
    from sklearn.impute import SimpleImputer

    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    return imputer.fit(inputs.reshape(-1, inputs.shape[-1])).statistics_


def compute_moments(values: Array) -> tuple[Array, Array]:
    """Return the mean and standard deviation along the last axis, with 1 for a constant feature."""
    flat = values.reshape(-1, values.shape[-1])
    mean = flat.mean(axis=0, dtype=float)
    deviation = flat.std(axis=0, dtype=float, mean=mean[None])
    return mean, np.where(deviation > 0, deviation, 1)


def compute_padded_scale(inputs: Array) -> Array:
    """Return each feature's root mean square over the steps of `inputs` that are not all zeros."""
    steps = inputs.reshape(-1, inputs.shape[2] if inputs.ndim == 3 else 1)
    squares = np.einsum("ij,ij->j", steps, steps, dtype=float)
    scale = np.sqrt(squares / max(np.count_nonzero(steps.any(axis=1)), 1))
    return np.resize(np.where(scale > 0, scale, 1), inputs.shape[-1])
