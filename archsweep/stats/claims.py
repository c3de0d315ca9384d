"""Evaluates a study's claims on its results.

Each claim is about a quantity that is computed once for each seed. The claim holds if the 95%
interval of that quantity is entirely inside the claimed range, fails if it is entirely outside, and
is otherwise undecided.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from archsweep.core.report_settings import (
    Beats,
    Best,
    Claim,
    Correlates,
    Near,
    Peaks,
    Reaches,
    Same,
    VariesMore,
)
from archsweep.core.results import Results
from archsweep.stats.claim_data import ClaimData
from archsweep.stats.factors import fit_level_means
from archsweep.stats.intervals import ALPHA, Estimate, compute_resolution, estimate_means
from archsweep.stats.score_matrix import drop_incomplete
from archsweep.stats.trends import TrendKind, fit_trends
from archsweep.utils.errors import InputError

MAX_SAME_CONFIGURATIONS = 2000
"""The limit for a claim of the kind "same", which compares every pair."""


class ClaimVerdict(StrEnum):
    """Whether the results support a claim."""

    HOLDS = "holds"
    FAILS = "fails"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class ClaimResult:
    """One claim, evaluated on one task."""

    text: str
    task: str
    published: str
    measured: str
    """The estimate and its interval as plain text, or the reason that there is none."""
    estimate: Estimate | None
    verdict: ClaimVerdict


class _Evaluation(NamedTuple):
    description: str
    """The text that precedes the estimate."""
    estimate: Estimate
    verdict: ClaimVerdict


def evaluate_claims(results: Results) -> list[ClaimResult]:
    """Evaluate each claim of `results.study.report` on each task that it applies to."""
    claim_results = []
    for claim in results.study.report.claims:
        requested = (claim.task or "").casefold()
        labels = [
            label
            for label, task in results.tasks.items()
            if requested in ("", label.casefold(), task.name.casefold())
        ]
        for label in labels or [claim.task or ""]:
            claim_results.append(_evaluate_on_task(claim, results, label))
    return claim_results


def _evaluate_on_task(claim: Claim, results: Results, label: str) -> ClaimResult:
    undecided = ClaimResult(claim.text, label, claim.published, "", None, ClaimVerdict.UNDECIDED)
    if label not in results.tasks:
        return replace(undecided, measured=f"the study has no task {label!r}")
    try:
        data = ClaimData(results, label, claim.metric, claim.split)
        description, estimate, verdict = _evaluate_claim(claim, data)
    except InputError as error:  # an unfinished run, or a changed grid, must still have a report
        return replace(undecided, measured=f"cannot be evaluated: {error}")
    if data.unsuccessful_rows:
        penalty = "0" if data.metric.is_fraction else "the worst trial"
        data.notes.append(f"{len(data.unsuccessful_rows)} diverged or failed, scored as {penalty}")
        # On an unbounded metric, the true score of such a trial can be arbitrarily bad.
        is_unbounded = isinstance(claim, Reaches | Near) and not data.metric.is_fraction
        if is_unbounded and verdict is ClaimVerdict.HOLDS:
            verdict = ClaimVerdict.UNDECIDED
    low, high = estimate.low, estimate.high
    interval = "no interval" if isnan(low) else f"{low:.4g} to {high:.4g}"
    parts = [f"{description} {estimate.value:.4g} ({interval})", *dict.fromkeys(data.notes)]
    return replace(undecided, measured="; ".join(parts), estimate=estimate, verdict=verdict)


def _evaluate_claim(claim: Claim, data: ClaimData) -> _Evaluation:
    match claim:
        case Beats():
            return _evaluate_beats(claim, data)
        case Reaches(value=value):
            low, high = sorted([value, data.sign * inf])
            return _evaluate_score_range(claim, data, low, high)
        case Near(value=value, margin=margin):
            return _evaluate_score_range(claim, data, value - margin, value + margin)
        case Same():
            return _evaluate_same(claim, data)
        case Best():
            return _evaluate_best(claim, data)
        case VariesMore():
            return _evaluate_varies_more(claim, data)
        case Correlates():
            return _evaluate_correlates(claim, data)
        case Peaks():
            return _evaluate_peaks(claim, data)


def _get_verdict(holds: bool | np.bool, fails: bool | np.bool) -> ClaimVerdict:
    if holds:
        return ClaimVerdict.HOLDS
    return ClaimVerdict.FAILS if fails else ClaimVerdict.UNDECIDED


def _get_range_verdict(estimate: Estimate, low: float, high: float) -> ClaimVerdict:
    return _get_verdict(
        holds=low <= estimate.low and estimate.high <= high,
        fails=estimate.high < low or estimate.low > high,
    )


def _estimate_mean(values: pd.Series, data: ClaimData) -> Estimate:
    if not values.notna().any():
        raise InputError(f"the claimed quantity of {data.metric_name} is undefined on every seed")
    return estimate_means(values, data.test_ratio).to_list()[0]


def _match_sides(claim: Beats | VariesMore, data: ClaimData) -> tuple[pd.Series, pd.Series]:
    """Return the masks of the trials that `claim.of` and `claim.than` select."""
    mask = data.match_trials(claim.of)
    return mask, ~mask if isinstance(claim.than, str) else data.match_trials(claim.than)


def _compare_with_all(
    scores: pd.Series, other_scores: pd.DataFrame, data: ClaimData, margin: float
) -> tuple[str, Estimate, ClaimVerdict]:
    """Return the best column of `other_scores`, the lead of `scores` over it, and the verdict.

    The claim holds if every lead exceeds `margin`, which needs no correction. A single column is
    enough to fail it, so that test is corrected for the column count.
    """
    resolution = compute_resolution(pd.concat([scores, other_scores], axis=1))
    leads = other_scores.rsub(scores, axis=0).dropna(axis=1, how="all") * data.sign
    if leads.empty:
        raise InputError("the compared configurations have no seed in common")
    estimates = estimate_means(leads, data.test_ratio, resolution)
    low, _ = estimates.compute_bounds()
    _, high = estimates.compute_bounds(ALPHA / leads.shape[1])
    closest_index = int(estimates.mean.argmin())
    verdict = _get_verdict(holds=(low > margin).all(), fails=(high <= margin).any())
    lead = estimates.to_list()[closest_index].clip(*data.difference_bounds)
    return leads.columns[closest_index], lead, verdict


def _evaluate_beats(claim: Beats, data: ClaimData) -> _Evaluation:
    mask, other_mask = _match_sides(claim, data)
    trials = data.rank_trials(mask, best_only=claim.pick == "best")
    scores = data.average_configurations(trials)
    if claim.than == "baselines":
        other_scores = data.pivot_baselines(scores.index)
    else:
        other_trials = data.rank_trials(other_mask, best_only=claim.pick == "best")
        other_scores = data.average_configurations(other_trials).to_frame("")
    if claim.at_equal:
        covariate = data.require_numeric_column(claim.at_equal)
        scores, other_scores = _adjust_for_covariate(trials, other_trials, covariate, data)
    if claim.seeds == "best":
        scores = pd.Series([data.get_best_seed_score(trials)])
        if claim.than == "baselines":
            other_scores = other_scores.mean().to_frame().T
        else:
            other_scores = pd.DataFrame({"": [data.get_best_seed_score(other_trials)]})
    name, lead, verdict = _compare_with_all(scores, other_scores, data, claim.margin)

    description = f"{data.metric_name} {scores.mean():.4g} against {other_scores[name].mean():.4g}"
    if name:
        description += f" ({name})"
    if claim.at_equal:
        description += f" at equal {claim.at_equal}"
    if claim.seeds == "best":
        description += " on the best seed"
        verdict = _get_verdict(holds=lead.value > claim.margin, fails=True)
    return _Evaluation(f"{description}, a lead of", lead, verdict)


def _adjust_for_covariate(
    trials: pd.DataFrame, other_trials: pd.DataFrame, covariate: str, data: ClaimData
) -> tuple[pd.Series, pd.DataFrame]:
    """Return the mean scores of both sides for each seed, with `covariate` regressed out."""
    combined = pd.concat([trials.assign(side="of"), other_trials.assign(side="")])
    groups = combined.groupby("configuration")
    values = data.pivot_trials(combined)
    means = fit_level_means(values, groups["side"].first(), groups[covariate].mean())
    if means is None or means.shape[1] < 2:
        raise InputError(f"too few configurations to regress out at_equal={covariate!r}")
    return means["of"], means[[""]]


def _evaluate_score_range(
    claim: Reaches | Near, data: ClaimData, low: float, high: float
) -> _Evaluation:
    trials = data.rank_trials(data.match_trials(claim.of), best_only=claim.pick == "best")
    if claim.seeds == "best":
        score = data.get_best_seed_score(trials)
        verdict = _get_verdict(holds=low <= score <= high, fails=True)
        return _Evaluation(f"best seed's {data.metric_name}", Estimate(score, nan, nan), verdict)
    estimate = _estimate_mean(data.average_configurations(trials), data)
    # One imperfect seed is enough to refute a perfect mean.
    is_refuted = data.metric.is_fraction and low >= 1 > estimate.value
    verdict = ClaimVerdict.FAILS if is_refuted else _get_range_verdict(estimate, low, high)
    return _Evaluation(data.metric_name, estimate.clip(*data.bounds), verdict)


def _evaluate_same(claim: Same, data: ClaimData) -> _Evaluation:
    values = data.pivot_trials(data.rank_trials(data.match_trials(claim.of)))
    count = values.shape[1]
    if not 2 <= count <= MAX_SAME_CONFIGURATIONS:
        raise InputError(
            f"`of` must select 2 to {MAX_SAME_CONFIGURATIONS:,} configurations, not {count:,}"
        )
    first, second = np.triu_indices(count, 1)
    matrix = values.to_numpy()
    differences = pd.DataFrame(matrix[:, first] - matrix[:, second])  # (seeds, pairs)
    distances = estimate_means(differences, data.test_ratio, compute_resolution(values))
    distances = replace(distances, mean=np.abs(distances.mean))
    if np.isnan(distances.mean).all():
        raise InputError("the selected configurations have no seed in common")
    low, high = distances.compute_bounds()
    corrected_low, _ = distances.compute_bounds(ALPHA / len(first))
    any_differs = (corrected_low > claim.margin).any()
    widest = np.nanargmax(distances.mean)
    estimate = Estimate(float(distances.mean[widest]), float(low[widest]), float(high[widest]))
    if estimate.low > claim.margin and not any_differs:
        data.notes.append(f"not beyond the margin once corrected for {len(first)} pairs")
    pair = " and ".join(values.columns[[first[widest], second[widest]]])
    return _Evaluation(
        f"with a margin of {claim.margin:g}, the widest {data.metric_name} gap ({pair}) is",
        estimate.clip(0, data.difference_bounds[1]),
        _get_verdict(holds=(high <= claim.margin).all(), fails=any_differs),
    )


def _evaluate_best(claim: Best, data: ClaimData) -> _Evaluation:
    candidate_mask, mask = data.match_trials(claim.among), data.match_trials(claim.of)
    scores = data.average_configurations(data.rank_trials(candidate_mask & mask, best_only=True))
    other_scores = data.pivot_trials(data.rank_trials(candidate_mask & ~mask))
    name, lead, verdict = _compare_with_all(scores, other_scores, data, -claim.margin)
    description = (
        f"{data.metric_name} {scores.mean():.4g} against {other_scores[name].mean():.4g} ({name}), "
        "a lead of"
    )
    return _Evaluation(description, lead, verdict)


def _evaluate_varies_more(claim: VariesMore, data: ClaimData) -> _Evaluation:
    sides = [data.pivot_trials(data.rank_trials(mask)) for mask in _match_sides(claim, data)]
    values = drop_incomplete(pd.concat(sides, axis=1, keys=["of", "than"]))
    seed_count = len(values)
    if seed_count < 3 or values.columns.get_level_values(0).nunique() < 2:
        raise InputError("`of` and `than` must have at least 3 seeds in common")

    def compute_sds(rows: pd.DataFrame) -> tuple[float, float]:
        return rows["of"].var().mean() ** 0.5, rows["than"].var().mean() ** 0.5

    # A single seed has no SD, so the interval comes from the jackknife.
    sd, other_sd = compute_sds(values)
    leave_one_out = pd.Series(
        [np.subtract(*compute_sds(values.drop(index=[row]))) for row in values.index]
    )
    centered = _estimate_mean(leave_one_out - leave_one_out.mean(), data)
    difference = float(sd - other_sd)
    half_width = (seed_count - 1) * (centered.high - centered.value)
    return _Evaluation(
        f"SD of {data.metric_name} {sd:.3g} against {other_sd:.3g}, a difference of",
        Estimate(difference, difference - half_width, difference + half_width).clip(
            *data.difference_bounds
        ),
        _get_verdict(holds=difference > half_width, fails=difference + half_width <= 0),
    )


def _evaluate_correlates(claim: Correlates, data: ClaimData) -> _Evaluation:
    column = data.require_numeric_column(claim.column)
    trials = data.rank_trials(data.match_trials(claim.of))
    scores, values = data.pivot_trials(trials), data.pivot_trials(trials, column)
    scores, values = scores.where(values.notna()), values.where(scores.notna())
    both_vary = (scores.nunique(axis=1) > 1) & (values.nunique(axis=1) > 1)
    is_usable = (scores.count(axis=1) > 2) & both_vary
    if not is_usable.any():
        raise InputError(
            f"a correlation requires 3 configurations that differ in {column} and in score"
        )
    correlations = scores[is_usable].corrwith(values[is_usable], axis=1)
    estimate = _estimate_mean(correlations, data).clip(-1, 1)
    verdict = _get_range_verdict(estimate, claim.above, claim.below)
    return _Evaluation(f"correlation of {column} with {data.metric_name}", estimate, verdict)


def _evaluate_peaks(claim: Peaks, data: ClaimData) -> _Evaluation:
    column = data.require_numeric_column(claim.column)
    trials = data.rank_trials(data.match_trials(claim.of)).dropna(subset=column)
    values = drop_incomplete(data.pivot_trials(trials))
    axis = trials.groupby("configuration")[column].mean()[values.columns].to_numpy()
    peaks = []
    for row in values.to_numpy():
        trends = {trend.kind: trend for trend in fit_trends(axis, row, data.metric.lower_is_better)}
        if (trend := trends.get(TrendKind(claim.fit))) is None:
            raise InputError(f"too few values of {column} differ in score for a {claim.fit} fit")
        candidates = [axis.min(), axis.max()]
        if trend.peak is not None:
            candidates.append(trend.peak)
        peaks.append(candidates[int((data.sign * trend(candidates)).argmax())])
    estimate = _estimate_mean(pd.Series(peaks), data)
    return _Evaluation(
        f"each seed's {claim.fit} fit of {data.metric_name} is best at {column}",
        estimate.clip(axis.min(), axis.max()),
        _get_range_verdict(estimate, claim.value - claim.margin, claim.value + claim.margin),
    )
