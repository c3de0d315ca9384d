"""Means with Student's t intervals, vectorized over columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
"""The significance level."""


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval, whose bounds are NaN for a sample of one value."""

    value: float
    low: float
    high: float

    def clip(self, minimum: float, maximum: float) -> Estimate:
        """Return a copy within `minimum` and `maximum`, which a t interval can exceed."""
        return Estimate(*np.clip([self.value, self.low, self.high], minimum, maximum).tolist())


@dataclass(frozen=True)
class MeanEstimates:
    """Arrays with one entry for each estimated mean."""

    mean: np.ndarray
    standard_error: np.ndarray
    degrees_of_freedom: np.ndarray

    def compute_bounds(self, alpha: float = ALPHA) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper bounds of the two-sided intervals at level `alpha`."""
        half_width = -stdtrit(self.degrees_of_freedom, alpha / 2) * self.standard_error
        return self.mean - half_width, self.mean + half_width

    def to_list(self) -> list[Estimate]:
        """Return each mean with its 95% interval."""
        rows = np.column_stack([self.mean, *self.compute_bounds()])
        return [Estimate(*row) for row in rows.tolist()]

    def compute_p_above(self, threshold: float) -> np.ndarray:
        """Return the one-sided p-values for the alternative that a mean exceeds `threshold`."""
        is_undefined = (self.mean == threshold) & (self.standard_error == 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            t_statistic = np.where(is_undefined, 0, (self.mean - threshold) / self.standard_error)
        return stdtr(self.degrees_of_freedom, -t_statistic)

    def compute_p_below(self, threshold: float) -> np.ndarray:
        """Return the one-sided p-values for the alternative that a mean is below `threshold`."""
        negated = MeanEstimates(-self.mean, self.standard_error, self.degrees_of_freedom)
        return negated.compute_p_above(-threshold)


def estimate_means(
    values: pd.DataFrame | pd.Series, test_ratio: float = 0.0, resolution: float = 0.0
) -> MeanEstimates:
    """Estimate the mean of each column.

    Args:
        values: One row for each seed or fold.
        test_ratio: The ratio of test to training examples, if the rows split one data set. Their
            variance then underestimates the error, so Nadeau and Bengio (2003) add this to 1/n.
        resolution: The result of `compute_resolution`.
    """
    frame = pd.DataFrame(values)
    count, mean = frame.count().to_numpy(float), frame.mean().to_numpy(float)
    variance = _replace_zero_variance(frame.var().to_numpy(float), mean, resolution)
    standard_error = np.sqrt(variance * (1 / np.maximum(count, 1) + test_ratio))
    return MeanEstimates(mean, standard_error, count - 1)


def estimate_unpaired_differences(
    first: pd.DataFrame, second: pd.DataFrame, test_ratio: float = 0.0, resolution: float = 0.0
) -> MeanEstimates:
    """Estimate the mean of `first` minus that of `second` for each column, by Welch's method.

    A single column of `second` is broadcast. The other arguments are as in `estimate_means`.
    """
    left, right = estimate_means(first, test_ratio), estimate_means(second, test_ratio)
    left_df, right_df = left.degrees_of_freedom, right.degrees_of_freedom
    mean = left.mean - right.mean
    variance = left.standard_error**2 + right.standard_error**2
    with np.errstate(divide="ignore", invalid="ignore"):
        df = variance**2 / (left.standard_error**4 / left_df + right.standard_error**4 / right_df)
        df = np.where(variance > 0, df, left_df + right_df)
        mean_resolution = resolution / np.sqrt(np.minimum(left_df, right_df) + 1)
    return MeanEstimates(mean, np.sqrt(_replace_zero_variance(variance, mean, mean_resolution)), df)


def compute_resolution(values: pd.DataFrame) -> float:
    """Return the smallest difference between two distinct scores in `values`.

    Discrete scores can differ by exactly the same amount on every seed by chance. Such a difference
    is assigned the variance of rounding twice to this resolution, so that it is not certain.
    """
    steps = np.diff(np.unique(values.to_numpy(float)))
    steps = steps[steps > 1e-9 * np.nan_to_num(values.abs().max(axis=None))]
    return float(steps.min()) if len(steps) else 0.0


def _replace_zero_variance(
    variance: np.ndarray, mean: np.ndarray, resolution: float | np.ndarray
) -> np.ndarray:
    return np.where(variance < (1e-9 * mean) ** 2, np.square(resolution) / 6, variance)


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return `p_values` adjusted by Holm's method. NaN stays NaN, and does not count as a test."""
    test_count = int(np.isfinite(p_values).sum())
    order = np.argsort(p_values)[:test_count]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(test_count, 0, -1))
    return np.minimum(adjusted, 1)
