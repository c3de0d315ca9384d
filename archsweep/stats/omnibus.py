"""The classical tests for differences between groups. They assume independent trials.

The fields of each test's result are keys in the JSON output of `archsweep compare`.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from archsweep.stats.descriptives import MAX_TESTED_GROUPS, compute_shapiro_p


@dataclass(frozen=True)
class AnovaResult:
    """One-way analysis of variance."""

    f: float
    p: float
    eta_squared: float


@dataclass(frozen=True)
class KruskalResult:
    """The Kruskal-Wallis test."""

    h: float
    p: float
    epsilon_squared: float
    """(H - k + 1) / (n - k), for n trials in k groups."""


@dataclass(frozen=True)
class LeveneResult:
    """Levene's test, centered on the medians."""

    w: float
    p: float


@dataclass(frozen=True)
class DunnResult:
    """Dunn's post-hoc test of all pairs."""

    correction: str
    p: pd.DataFrame | None
    """(groups, groups): the adjusted p-values. None above `MAX_TESTED_GROUPS` groups."""
    smallest_possible_p: float
    """The p-value of two groups that hold all the lowest and all the highest ranks."""


@dataclass(frozen=True)
class OmnibusTests:
    """The result of each test, or None if it is undefined."""

    anova: AnovaResult | None = None
    kruskal: KruskalResult | None = None
    levene: LeveneResult | None = None
    shapiro_p: float | None = None
    """Of the residuals from the group means."""
    dunn: DunnResult | None = None
    skip_reason: str = ""
    """Why no test is possible, if none is."""


def run_omnibus_tests(values: pd.DataFrame, correction: str = "bonferroni") -> OmnibusTests:
    """Test whether the columns of `values` differ, ignoring NaN. `correction` is for Dunn's."""
    values = values.dropna(axis=1, how="all")
    samples = [column[~np.isnan(column)] for column in values.to_numpy(float).T]
    group_count, trial_count = len(samples), sum(map(len, samples))
    if group_count < 2:
        return OmnibusTests(skip_reason="fewer than two groups have scores")
    if trial_count == group_count:
        return OmnibusTests(skip_reason="each group has only one trial")
    if values.min(axis=None) == values.max(axis=None):
        return OmnibusTests(skip_reason="all the scores are equal")

    from scipy import stats

    anova = levene = None
    deviations = (values - values.median()).abs()
    with warnings.catch_warnings(action="ignore"):  # SciPy warns about constant groups
        h, p = map(float, stats.kruskal(*samples))
        kruskal = KruskalResult(h, p, (h - group_count + 1) / (trial_count - group_count))
        if _varies_within_groups(values):
            f, p = map(float, stats.f_oneway(*samples))
            explained = f * (group_count - 1)
            anova = AnovaResult(f, p, explained / (explained + trial_count - group_count))
        if _varies_within_groups(deviations):  # always false with two trials in each group
            levene = LeveneResult(*map(float, stats.levene(*samples)))
    shapiro_p = compute_shapiro_p(np.concatenate([sample - sample.mean() for sample in samples]))
    dunn = _run_dunn_test(samples, values.columns, correction)
    return OmnibusTests(anova, kruskal, levene, None if np.isnan(shapiro_p) else shapiro_p, dunn)


def _varies_within_groups(values: pd.DataFrame) -> bool:
    return bool((values.max() - values.min()).max() > 1e-9 * values.abs().max(axis=None))


def _run_dunn_test(samples: list[np.ndarray], names: pd.Index, correction: str) -> DunnResult:
    from scipy import stats

    group_count, pooled = len(samples), np.concatenate(samples)
    sample_sizes = [len(sample) for sample in samples]
    distinct_sizes, size_counts = np.unique(sample_sizes, return_counts=True)
    row_size, column_size = distinct_sizes[:, None], distinct_sizes[None, :]
    # The variance of the ranks accounts for ties, as Dunn's statistic does.
    rank_variance = stats.rankdata(pooled).var(ddof=1)
    max_rank_difference = len(pooled) - (row_size + column_size) / 2
    z_scores = max_rank_difference / np.sqrt(rank_variance * (1 / row_size + 1 / column_size))
    max_z = z_scores[(row_size != column_size) | (size_counts > 1)].max()
    min_p = min(1.0, float(2 * stats.norm.sf(max_z)) * group_count * (group_count - 1) / 2)
    if group_count > MAX_TESTED_GROUPS:
        return DunnResult(correction, None, min_p)

    from scikit_posthocs import posthoc_dunn

    table = pd.DataFrame({"score": pooled, "group": np.arange(group_count).repeat(sample_sizes)})
    p_values = posthoc_dunn(table, "score", "group", p_adjust=correction)
    return DunnResult(correction, pd.DataFrame(p_values.to_numpy(), names, names), min_p)
