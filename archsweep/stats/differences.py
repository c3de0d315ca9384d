"""Each group's difference from a reference group. All verdicts are derived from these."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.special import stdtrit

from archsweep.stats.intervals import (
    ALPHA,
    apply_holm_correction,
    compute_resolution,
    estimate_means,
    estimate_unpaired_differences,
)
from archsweep.stats.score_matrix import ScoreMatrix

POWER = 0.8
MAX_SEEDS = 1000


class Verdict(StrEnum):
    """How a group compares with the reference."""

    BETTER = "better"
    WORSE = "worse"
    SAME = "same"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Difference:
    """A group against the reference, with NaN for undefined values. The fields are JSON keys."""

    name: str
    n: int
    """The count of pairs or, without pairing, of the group's trials."""
    difference: float
    """The group's score minus the reference's."""
    low: float
    high: float
    """The 95% t interval, before any correction, clipped to the possible differences."""
    p: float
    p_adjusted: float
    verdict: Verdict
    beats_reference: float
    """The probability that a trial of the group beats one of the reference. A tie counts half."""
    seeds_needed: int | None
    """If undecided: the total seed count that detects a true difference of this size with
    probability `POWER`. None if that exceeds `MAX_SEEDS`, or is unknown."""

    @property
    def is_tie(self) -> bool:
        """Whether the means are equal, and no margin makes the verdict `Verdict.SAME`."""
        return self.verdict is Verdict.UNDECIDED and self.difference == 0

    @property
    def verdict_text(self) -> str:
        """The verdict in reports."""
        return "tie" if self.is_tie else self.verdict.value


def compute_differences(
    scores: ScoreMatrix, reference: str, is_post_hoc: bool, margin: float | None = None
) -> list[Difference]:
    """Compare each other group with `reference`, with Holm's correction.

    Args:
        scores: The scores of all k groups.
        reference: The name of the reference group.
        is_post_hoc: Whether `reference` was selected by its scores. Any of the k(k - 1)/2 pairs
            could then have been tested, not only k - 1, so adjusted p-values are scaled by k/2.
        margin: The equivalence margin. Without it, no verdict is `Verdict.SAME`.
    """
    reference_scores, others = scores.values[reference], scores.values.drop(columns=reference)
    if others.empty:
        return []
    resolution = compute_resolution(scores.values)
    # `dominance` is the probability of a higher score minus that of a lower one.
    if scores.paired:
        differences = others.sub(reference_scores, axis=0)
        estimates = estimate_means(differences, scores.test_ratio, resolution)
        counts, sd = differences.count(), differences.std()
        dominance = np.sign(differences).mean().to_numpy()
    else:
        estimates = estimate_unpaired_differences(
            others, reference_scores.to_frame(), scores.test_ratio, resolution
        )
        counts, sd = others.count(), np.sqrt(others.var() + reference_scores.var())
        ordered = np.sort(reference_scores.dropna())
        doubled_ranks = sum(np.searchsorted(ordered, others, side) for side in ("left", "right"))
        # Adding `others * 0` propagates the NaN of missing trials.
        dominance = (others * 0 + doubled_ranks / max(len(ordered), 1) - 1).mean().to_numpy()

    is_rounding_error = np.abs(estimates.mean) <= 1e-13 * reference_scores.abs().max()
    estimates = replace(estimates, mean=np.where(is_rounding_error, 0, estimates.mean))
    p_values = 2 * np.minimum(estimates.compute_p_above(0), estimates.compute_p_below(0))
    test_count = max(int(np.isfinite(p_values).sum()), 1)
    selection_factor = (test_count + 1) / 2 if is_post_hoc else 1
    adjusted = np.minimum(apply_holm_correction(p_values) * selection_factor, 1)
    directions = np.where(scores.sign * estimates.mean > 0, Verdict.BETTER, Verdict.WORSE)
    verdicts = np.where(adjusted < ALPHA, directions, Verdict.UNDECIDED)
    if margin is not None:  # two one-sided tests
        p_same = np.maximum(estimates.compute_p_above(-margin), estimates.compute_p_below(margin))
        verdicts = np.where(apply_holm_correction(p_same) < ALPHA, Verdict.SAME, verdicts)

    with np.errstate(divide="ignore", invalid="ignore"):
        effect_sizes = np.abs(estimates.mean) / sd.to_numpy()
        alpha = ALPHA / test_count / selection_factor
        seed_counts = _compute_required_seeds(effect_sizes, alpha, scores)
    seed_counts = np.maximum(seed_counts, counts.to_numpy() // scores.fold_count + 1)
    is_reported = (verdicts == Verdict.UNDECIDED) & (seed_counts <= MAX_SEEDS)

    limit = scores.max_difference
    low, high = np.clip(estimates.compute_bounds(), -limit, limit)
    columns = [
        *(others.columns, counts, estimates.mean, low, high, p_values, adjusted),
        np.array([Verdict(verdict) for verdict in verdicts.tolist()], object),
        (1 + scores.sign * dominance) / 2,
        np.where(is_reported, seed_counts, np.array(None)),
    ]
    return [Difference(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _compute_required_seeds(
    effect_sizes: np.ndarray, alpha: float, scores: ScoreMatrix
) -> np.ndarray:
    """Return the minimum seed count that detects each effect size, in SDs of the difference."""
    seed_counts = np.arange(2, MAX_SEEDS + 1)
    row_counts = seed_counts * scores.fold_count
    df, correction = row_counts - 1, np.full(len(seed_counts), scores.test_ratio)
    if not scores.shares_dataset:  # the mean of each seed's folds is one independent score
        df, correction = seed_counts - 1, correction / seed_counts
    quantiles = stdtrit(df, POWER) - stdtrit(df, alpha / 2)
    detectable_sizes = quantiles * np.sqrt(1 / row_counts + correction)
    return 2 + np.searchsorted(-detectable_sizes, -effect_sizes)  # NaN sorts last
