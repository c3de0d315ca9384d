"""Decides whether the scores of a new run are worse than those of an old run, on one split."""

import numpy as np
import pandas as pd

from archsweep.stats.intervals import (
    MeanEstimates,
    apply_holm_correction,
    compute_resolution,
    estimate_unpaired_differences,
)
from archsweep.stats.score_matrix import ScoreMatrix

_LARGE_DROP_TOLERANCES = 5
"""The size of a large drop, as a multiple of the tolerance."""


def detect_score_drops(
    new: ScoreMatrix, old: ScoreMatrix, alpha: float, constant_score: float
) -> pd.DataFrame:
    """Compare the configurations that have scores in both `new` and `old`.

    Args:
        new: The scores of the run under test.
        old: The scores of the reference run.
        alpha: The false-alarm rate for all configurations together.
        constant_score: The score of the constant baseline, or NaN. It is the metric's scale.

    Returns:
        A row for each configuration that could be checked, with the columns `old` and `new` (the
        mean scores) and `is_drop`.
    """
    # Both are errors: higher is worse.
    after, before = (-old.sign * new.values).align(-old.sign * old.values)
    tolerance = _compute_tolerance(old, constant_score).reindex(before.columns)
    is_drop = _exceeds_seed_noise(after, before, old.test_ratio, alpha)
    is_drop |= _is_large_drop(after, before, old.test_ratio, alpha / 10, tolerance)
    # A seed determines its trial up to rounding, so a single common seed is compared directly.
    paired = after - before
    is_single = (paired.count() == 1) & (np.minimum(after.count(), before.count()) == 1)
    is_drop &= ~np.isclose(after.mean(), before.mean(), rtol=1e-4, atol=1e-7)
    is_drop |= is_single & (paired.mean() > tolerance)

    table = pd.DataFrame({"old": old.values.mean(), "new": new.values.mean(), "is_drop": is_drop})
    has_evidence = is_single | (np.maximum(after.count(), before.count()) > 1)
    return (
        table[has_evidence.reindex(table.index)]
        .reindex(old.values.columns)
        .dropna()
        .astype({"is_drop": bool})
    )


def _compute_tolerance(old: ScoreMatrix, constant_score: float) -> pd.Series:
    """Return the largest drop of each configuration that is attributed to rounding.

    It is the old distance from a perfect score, limited to a range of the metric's scale.
    """
    means, (_, upper_bound) = old.values.mean(), old.bounds
    if old.metric.lower_is_better or np.isinf(upper_bound) or upper_bound == 0:
        scale = np.fmax(means.abs(), abs(constant_score))
        return means.abs().clip(0.001 * scale, 0.05 * scale).clip(lower=1e-7)
    return (upper_bound - means).clip(0.02, 0.05)


def _exceeds_seed_noise(
    after: pd.DataFrame, before: pd.DataFrame, test_ratio: float, alpha: float
) -> pd.Series:
    """Test each increase against the variance over seeds, with Holm's correction.

    The test is unpaired, so that a rounding change that shifts every seed equally stays within
    seed noise. Two or three seeds estimate that noise poorly, so a second test pools the variance
    of all configurations.
    """
    df = (before.count() - 1).clip(lower=0) + (after.count() - 1).clip(lower=0)
    if not df.sum():
        return pd.Series(False, before.columns)
    resolution = compute_resolution(pd.concat([before, after]))
    unpooled = estimate_unpaired_differences(after, before, test_ratio, resolution)
    sum_of_squares = ((before - before.mean()) ** 2).sum() + ((after - after.mean()) ** 2).sum()
    variance = np.fmax(sum_of_squares / df, sum_of_squares.sum() / df.sum())
    error = np.sqrt(variance * (1 / before.count() + 1 / after.count() + 2 * test_ratio)).to_numpy()
    pooled = MeanEstimates(unpooled.mean, error, np.full(len(error), df.sum()))
    p_values = [apply_holm_correction(test.compute_p_above(0)) for test in (unpooled, pooled)]
    return pd.Series(np.fmin(*p_values) < alpha / 2, before.columns)


def _is_large_drop(
    after: pd.DataFrame, before: pd.DataFrame, test_ratio: float, alpha: float, tolerance: pd.Series
) -> pd.Series:
    """Test large increases against the old variance alone.

    A broken model's scores often vary so much that they hide the increase from the other tests.
    """
    error = np.sqrt(before.var() * (1 / before.count() + 1 / after.count() + 2 * test_ratio))
    increases = MeanEstimates(
        (after.mean() - before.mean()).to_numpy(), error.to_numpy(), before.count().to_numpy() - 1
    )
    # Different seeds may fail to converge by chance, so all of them must then be worse.
    has_same_seeds = (after.notna() == before.notna()).all()
    new_error = after.median().where(has_same_seeds, after.min())
    is_large = new_error - before.max() > _LARGE_DROP_TOLERANCES * tolerance
    return is_large & (apply_holm_correction(increases.compute_p_above(0)) < alpha)
