"""A small version of bench/test_coverage.py."""

import interval_coverage as benchmark


def test_shared_table_gives_no_false_winners(tmp_path):
    repetitions = [benchmark.train_equal_models(tmp_path, index, 200) for index in range(13)]
    corrected, uncorrected = (
        [benchmark.analyze_seed_sets(results, benchmark.SEED_COUNT)[0] for results in variant]
        for variant in (repetitions, map(benchmark.remove_correction, repetitions))
    )
    assert benchmark.compute_miss_rate(corrected, true_difference=0) <= 0.08
    assert benchmark.compute_winner_rate(corrected) <= 0.05
    assert benchmark.compute_miss_rate(uncorrected, true_difference=0) > 0.2
    assert benchmark.compute_winner_rate(uncorrected) > 0.1
