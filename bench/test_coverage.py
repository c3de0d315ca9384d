"""The coverage of 95% intervals: pytest bench/test_coverage.py --archsweep-profile=coverage -s"""

from functools import partial

import pytest
from interval_coverage import (
    SEED_COUNT,
    analyze_seed_sets,
    compute_miss_rate,
    compute_winner_rate,
    remove_correction,
    train_equal_models,
    train_on_cycle,
    train_on_table,
)
from loky import ProcessPoolExecutor

from archsweep.utils.environment import SINGLE_THREAD_VARIABLES

pytestmark = pytest.mark.archsweep(profile="coverage")

REPETITION_COUNT = 100
MAX_MISS_RATE = 0.08
MAX_FALSE_WINNER_RATE = 0.05


def run_repetitions(train, seed_counts):
    """Call `train` for each repetition.

    Return the analyses by seed count, and those of all seeds without the correction.
    """

    def run_repetition(index):
        results = train(index)
        analyses = {count: analyze_seed_sets(results, count) for count in seed_counts}
        return analyses, *analyze_seed_sets(remove_correction(results), SEED_COUNT)

    with ProcessPoolExecutor(env=SINGLE_THREAD_VARIABLES) as pool:
        corrected, uncorrected = zip(
            *pool.map(run_repetition, range(REPETITION_COUNT)), strict=True
        )
    return {n: [one for item in corrected for one in item[n]] for n in seed_counts}, uncorrected


@pytest.mark.parametrize("case", ["table", "cycle", "cycle with data_seed"])
def test_intervals_cover_true_difference(case, tmp_path):
    train = {
        "table": partial(train_on_table, tmp_path),
        "cycle": partial(train_on_cycle, shares_dataset=False),
        "cycle with data_seed": partial(train_on_cycle, shares_dataset=True),
    }[case]
    corrected, uncorrected = run_repetitions(train, (5, 10, 20))
    miss_rates = {count: compute_miss_rate(analyses) for count, analyses in corrected.items()}
    figures = ", ".join(f"{rate:.2%} at {count} seeds" for count, rate in miss_rates.items())
    print(f"\n{case}: missed {figures}; uncorrected, {compute_miss_rate(uncorrected):.2%} at 20")
    assert max(miss_rates.values()) <= MAX_MISS_RATE


def test_equal_models_rarely_have_winner(tmp_path):
    corrected, uncorrected = run_repetitions(partial(train_equal_models, tmp_path), [SEED_COUNT])
    rate = compute_winner_rate(corrected[SEED_COUNT])
    print(f"\nequal: a winner in {rate:.0%}; uncorrected, {compute_winner_rate(uncorrected):.0%}")
    assert rate <= MAX_FALSE_WINNER_RATE
