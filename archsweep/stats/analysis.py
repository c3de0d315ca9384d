"""All the statistics of one leaderboard or table, and its verdict as text."""

from collections import Counter
from dataclasses import dataclass
from math import isnan

from archsweep.stats.descriptives import GroupSummary, summarize_groups
from archsweep.stats.differences import MAX_SEEDS, Difference, Verdict, compute_differences
from archsweep.stats.omnibus import OmnibusTests, run_omnibus_tests
from archsweep.stats.phrases import join_phrases
from archsweep.stats.score_matrix import ScoreMatrix
from archsweep.utils.errors import InputError, resolve_name


@dataclass(frozen=True)
class Analysis:
    """The result of `analyze_scores`."""

    scores: ScoreMatrix
    groups: list[GroupSummary]
    tests: OmnibusTests
    leader: str | None
    """The best group, or None if no group has a score."""
    reference: str | None
    """The group that `differences` are relative to: the requested one, or else the leader."""
    margin: float | None
    differences: list[Difference]
    winner: str | None
    """The leader, if it is significantly better than every other group."""
    verdict: str
    """A few sentences of plain text. Names in it are not escaped."""


def analyze_scores(
    scores: ScoreMatrix,
    leader: str | None = None,
    reference: str | None = None,
    margin: float | None = None,
    correction: str = "bonferroni",
) -> Analysis:
    """Compare the groups of a score matrix.

    Args:
        scores: The test scores.
        leader: The best group on validation data. By default, the one with the best mean.
        reference: The group to compute differences from. By default, the leader.
        margin: The equivalence margin.
        correction: The multiple-comparison correction of Dunn's test.

    Raises:
        InputError: `reference` is not a group, or has no scores.
    """
    means, metric_title = scores.values.mean().dropna(), scores.metric.title
    groups, tests = summarize_groups(scores.values), run_omnibus_tests(scores.values, correction)
    if means.empty:
        verdict = f"No trial has a score for {metric_title}. No test is possible."
        return Analysis(scores, groups, tests, None, None, margin, [], None, verdict)
    is_validated = leader in means.index
    leader = str(leader if is_validated else (means * scores.sign).idxmax())
    from_leader = compute_differences(scores, leader, is_post_hoc=True, margin=margin)
    from_reference = from_leader
    if reference is not None:
        reference = resolve_name(reference, scores.values.columns, "reference")
        if reference not in means.index:
            raise InputError(f"the reference {reference!r} has no scores")
        from_reference = compute_differences(scores, reference, is_post_hoc=False, margin=margin)
    verdicts = {difference.verdict for difference in from_leader}
    winner = leader if verdicts == {Verdict.WORSE} else None

    basis = "first on validation data, with a mean test" if is_validated else "first, with a mean"
    score = f"{means[leader]:.4g} ({scores.metric.direction_text})"
    sentences = [f"{leader} ranks {basis} {metric_title} of {score}."]
    if ties := [difference.name for difference in from_leader if difference.is_tie]:
        others = ties[0] if len(ties) == 1 else f"{len(ties):,} others"
        sentences.append(f"It is a tie with {others}.")
    if tests.skip_reason and Verdict.SAME not in verdicts:
        sentences.append(f"No test is possible: {tests.skip_reason}.")
    else:
        sentences.append(_describe_leader(from_leader, winner is not None, margin))
        undecided = [
            difference
            for difference in from_leader
            if difference.verdict_text == Verdict.UNDECIDED and not isnan(difference.p)
        ]
        if reference is not None:
            sentences.append(f"Against {reference}, {_describe_counts(from_reference, margin)}.")
        elif undecided:
            closest = max(undecided, key=lambda other: scores.sign * other.difference)
            sentences.append(_describe_required_seeds(closest, scores))
    reference, verdict = reference or leader, " ".join(sentences)
    return Analysis(
        scores, groups, tests, leader, reference, margin, from_reference, winner, verdict
    )


def _describe_leader(differences: list[Difference], is_winner: bool, margin: float | None) -> str:
    if is_winner:
        count = len(differences)
        others = differences[0].name if count == 1 else f"each of the other {count:,}"
        return f"It is the winner: it beats {others} by more than chance explains."
    return f"No winner can be named: compared with it, {_describe_counts(differences, margin)}."


def _describe_counts(differences: list[Difference], margin: float | None) -> str:
    counts = Counter(difference.verdict_text for difference in differences)
    predicates = {"same": f"the same within {margin or 0:g}", "tie": "tied"}
    phrases = []
    for verdict, count in sorted(counts.items()):
        phrases.append(
            f"{count:,} {'is' if count == 1 else 'are'} {predicates.get(verdict, verdict)}"
        )
    return join_phrases(phrases)


def _describe_required_seeds(closest: Difference, scores: ScoreMatrix) -> str:
    unit = "seeds" if scores.paired else "trials"
    requirement = f"about {closest.seeds_needed} {unit}"
    if not closest.seeds_needed:
        requirement = f"more than {MAX_SEEDS:,} {unit}"
        if scores.test_ratio and scores.shares_dataset:
            requirement = f"more data, not more {unit},"
    return (
        f"Undecided does not mean the same: a gap like the one to {closest.name} "
        f"({closest.difference:+.2g}) would take {requirement} to show."
    )
