"""Descriptive statistics of each group's scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MAX_TESTED_GROUPS = 100
"""With more groups, the tests that run once for each group or pair are skipped."""


@dataclass(frozen=True)
class GroupSummary:
    """One group's statistics, with NaN for those that are undefined. The fields are JSON keys."""

    name: str
    n: int
    mean: float
    sd: float
    median: float
    iqm: float
    """The interquartile mean."""
    outliers: tuple[float, ...]
    """Scores more than 1.5 interquartile ranges beyond a quartile."""
    shapiro_p: float


def summarize_groups(values: pd.DataFrame) -> list[GroupSummary]:
    """Return the statistics of each column of `values`, ignoring NaN."""
    from scipy import stats

    sorted_values = np.sort(values.to_numpy(float), axis=0)  # NaN sorts last
    sample_sizes = values.count().to_numpy()
    summaries = {}
    # Columns with the same sample size are computed together.
    for size in np.unique(sample_sizes).tolist():
        indices = np.flatnonzero(sample_sizes == size)
        samples = sorted_values[:size, indices] if size else np.full((1, len(indices)), np.nan)
        lower_quartile, medians, upper_quartile = np.percentile(samples, [25, 50, 75], axis=0)
        # The tolerance keeps a score that is exactly on Tukey's fence inside it.
        fence = 1.5 * (upper_quartile - lower_quartile) * (1 + 1e-9)
        is_outlier = (samples < lower_quartile - fence) | (samples > upper_quartile + fence)
        sds = samples.std(axis=0, ddof=1) if size > 1 else np.full(len(indices), np.nan)
        rows = np.column_stack([samples.mean(axis=0), sds, medians, stats.trim_mean(samples, 0.25)])
        for index, (mean, sd, median, iqm), sample, outlier_mask in zip(
            indices, rows.tolist(), samples.T, is_outlier.T, strict=True
        ):
            name, outliers = str(values.columns[index]), tuple(sample[outlier_mask].tolist())
            p_value = compute_shapiro_p(sample) if values.shape[1] <= MAX_TESTED_GROUPS else np.nan
            summaries[index] = GroupSummary(name, size, mean, sd, median, iqm, outliers, p_value)
    return [summaries[index] for index in sorted(summaries)]


def compute_shapiro_p(sample: np.ndarray) -> float:
    """Return the Shapiro-Wilk p-value of `sample`, or NaN where SciPy's is inaccurate."""
    from scipy import stats

    if not 3 <= len(sample) <= 5000 or np.ptp(sample) < 1e-15:
        return np.nan
    return float(stats.shapiro(sample).pvalue)
