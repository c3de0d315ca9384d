import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats

from archsweep.core.metrics import get_metric
from archsweep.stats.analysis import analyze_scores
from archsweep.stats.descriptives import summarize_groups
from archsweep.stats.differences import compute_differences
from archsweep.stats.intervals import apply_holm_correction
from archsweep.stats.omnibus import run_omnibus_tests
from archsweep.stats.score_matrix import ScoreMatrix, pivot_by_seed


def make_frame(array):
    return pd.DataFrame(array, dtype=float).rename(columns=str)


def sample_normal(*shape):
    return make_frame(np.random.default_rng(0).normal(size=shape))


@pytest.mark.parametrize("paired", [True, False])
def test_differences_match_scipy(paired):
    values = sample_normal(8, 3) * [1, 2, 3] + [0, 3, 0]
    values.iloc[0, 2] = np.nan
    for difference in compute_differences(
        ScoreMatrix(values, paired=paired), "0", is_post_hoc=False
    ):
        sample, reference = values[difference.name], values["0"]
        if paired:
            test = stats.ttest_rel(sample, reference, nan_policy="omit")
            win_rate = (sample > reference).sum() / sample.count()
        else:
            test = stats.ttest_ind(sample, reference, equal_var=False, nan_policy="omit")
            u_statistic = stats.mannwhitneyu(sample.dropna(), reference).statistic
            win_rate = u_statistic / sample.count() / len(reference)
        assert [difference.p, difference.low, difference.high] == approx(
            [test.pvalue, *test.confidence_interval()]
        )
        assert difference.beats_reference == approx(win_rate)


def test_holm_correction_ignores_nan():
    adjusted = apply_holm_correction(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    assert adjusted == approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)


@pytest.mark.parametrize(
    ("group_count", "seed_count", "paired"), [(2, 5, True), (8, 5, True), (4, 3, False)]
)
def test_false_positive_rate_is_at_most_alpha(group_count, seed_count, paired):
    """Two groups are the worst case, at exactly 5%, so the count is tested against that rate."""
    rng, run_count = np.random.default_rng(0), 2000 if group_count == 2 else 400
    winner_count = false_positive_count = 0
    for _ in range(run_count):
        values = make_frame(
            rng.normal(size=(seed_count, group_count)) + paired * rng.normal(size=(seed_count, 1))
        )
        results = compute_differences(
            ScoreMatrix(values, paired=paired), values.mean().idxmax(), is_post_hoc=True
        )
        winner_count += all(result.verdict == "worse" for result in results)
        false_positive_count += any(result.verdict == "worse" for result in results)
    assert stats.binomtest(false_positive_count, run_count, 0.05, "greater").pvalue > 0.05
    assert winner_count <= (false_positive_count if group_count == 2 else 0.05 * run_count)


def test_winner_is_detected_where_dunn_lacks_power():
    analysis = analyze_scores(ScoreMatrix(sample_normal(30, 8) + np.arange(8) * 10))
    assert analysis.winner == "7"
    assert analysis.tests.dunn.p.loc["7", "6"] == 1


def test_validation_leader_is_not_necessarily_winner():
    analysis = analyze_scores(ScoreMatrix(sample_normal(5, 2) + np.array([0, 10])), leader="0")
    assert (analysis.leader, analysis.winner, analysis.differences[0].verdict) == (
        "0",
        None,
        "better",
    )


def test_same_verdict_requires_margin_and_narrow_interval():
    scores = ScoreMatrix(sample_normal(5, 2))
    verdicts = [
        analyze_scores(scores, margin=margin).differences[0].verdict for margin in (None, 0.1, 10)
    ]
    assert verdicts == ["undecided", "undecided", "same"]
    assert "Undecided does not mean the same" in analyze_scores(scores).verdict


def test_constant_difference_of_discrete_scores_has_rounding_variance():
    assert analyze_scores(ScoreMatrix(make_frame([[0.5, 0.6], [0.7, 0.8]]))).winner is None
    assert analyze_scores(ScoreMatrix(make_frame([[0.5, 1.0]] * 5))).winner == "1"


def test_seeds_needed_reach_stated_power():
    values = make_frame([[0, -0.5], [0, 0.5], [0, 1.5]])  # half an SD
    seed_count = compute_differences(ScoreMatrix(values), "0", is_post_hoc=False)[0].seeds_needed
    power = [
        stats.nct.sf(stats.t.isf(0.025, n - 1), n - 1, 0.5 * n**0.5)
        for n in (seed_count - 1, seed_count)
    ]
    assert power[0] < 0.8 < power[1]


def test_folds_widen_interval():
    offsets = np.random.default_rng(0).normal(size=10)
    trials = pd.DataFrame({"seed": np.repeat([0, 1], 5), "fold": [*range(5)] * 2})
    trials = pd.concat(
        [trials.assign(configuration=name, y=y) for name, y in (("a", 0), ("b", offsets))]
    )
    result = compute_differences(pivot_by_seed(trials, "y"), "a", is_post_hoc=False)[0]
    half_width = stats.t.isf(0.025, 9) * offsets.std(ddof=1) * (1 / 10 + 1 / 3) ** 0.5
    assert result.high - result.difference == approx(half_width)


def test_group_summary_ignores_nan():
    sample = [1, 2, 3, 4, 5, 6, 7, 100]
    group = summarize_groups(make_frame([np.nan, *sample]))[0]
    assert (group.n, group.mean, group.iqm, group.outliers) == (8, 16, 4.5, (100,))
    assert group.shapiro_p == approx(stats.shapiro(sample).pvalue)


def test_dunn_reaches_smallest_p_for_disjoint_groups():
    dunn = run_omnibus_tests(sample_normal(5, 6) + np.arange(6) * 100).dunn
    assert dunn.smallest_possible_p == approx(dunn.p.min(axis=None))
    large = run_omnibus_tests(sample_normal(5, 1554)).dunn
    assert large.p is None
    assert large.smallest_possible_p > 0.05


# Loading Keras calls gc.freeze(), which makes Hypothesis misreport its own PRNG as unreferenced.
@pytest.mark.filterwarnings("error", "ignore:It looks like `register_random`")
@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(*[st.sampled_from([0, 0.1, 0.3, np.nan])] * 3), min_size=1, max_size=4))
def test_verdicts_on_degenerate_scores_are_symmetric_in_direction(rows):
    for paired in (True, False):
        maximized = analyze_scores(ScoreMatrix(make_frame(rows), paired=paired), margin=0.2)
        minimized = analyze_scores(
            ScoreMatrix(-make_frame(rows), get_metric("loss"), paired=paired), margin=0.2
        )
        assert [item.verdict for item in maximized.differences] == [
            item.verdict for item in minimized.differences
        ]


def test_further_data_sets_reduce_seeds_needed():
    values = make_frame(np.column_stack([np.zeros(5), [-0.5, -0.5, 0.5, 1.5, 1.5]]))  # half an SD
    shared, independent = (
        compute_differences(
            ScoreMatrix(values, fold_count=5, test_ratio=1 / 3, shares_dataset=shares_dataset),
            "0",
            is_post_hoc=False,
        )[0].seeds_needed
        for shares_dataset in (True, False)
    )
    effect_size = 0.5 / (1 / 5 + 1 / 3) ** 0.5  # in SDs of the mean of a seed's folds
    power = [
        stats.nct.sf(stats.t.isf(0.025, n - 1), n - 1, effect_size * n**0.5)
        for n in (independent - 1, independent)
    ]
    assert shared is None
    assert power[0] < 0.8 < power[1]
