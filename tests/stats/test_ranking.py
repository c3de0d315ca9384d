from dataclasses import replace

import pytest

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import Direction
from archsweep.stats.ranking import rank_configurations
from archsweep.utils.errors import InputError


def rank_results(results):
    return rank_configurations(results.trials, results.tasks["t"])


def test_ranking_uses_validation_scores_and_reports_test_scores(make_results):
    val_scores = {1: [0.1, 0.1], 2: [0.6, 0.6]}
    ranking = rank_results(make_results({1: [0.9, 0.7], 2: [0.5, 0.5]}, val_scores=val_scores))
    assert ranking.leader == "2"
    assert ranking.table[["layers", "f1"]].to_numpy().tolist() == [[2, 0.5], [1, 0.8]]


def test_direction_comes_from_task_metadata(make_results):
    trials = make_results({1: [0.9], 2: [0.5]}, "regret").trials
    for direction, expected_leader in (Direction.MAXIMIZE, "1"), (Direction.MINIMIZE, "2"):
        task = TaskMetadata("t", "real", "regret", directions={"regret": direction})
        assert rank_configurations(trials, task).leader == expected_leader
    with pytest.raises(InputError, match="lower or higher values of 'regret'"):
        rank_configurations(trials, TaskMetadata("t", "real", "regret"))


@pytest.mark.parametrize(
    ("metric", "best", "middle", "worst"), [("f1", 0.9, 0.8, 0.1), ("mse", 0.1, 0.2, 0.9)]
)
def test_diverged_trials_are_penalized(make_results, metric, best, middle, worst):
    scores = {1: [None, None], 2: [best, None], 3: [middle, middle], 4: [worst, worst]}
    table = rank_results(make_results(scores, metric)).table
    assert table["configuration"].tolist() == ["3", "2", "4", "1"]
    assert table["unsuccessful_count"].tolist() == [0, 1, 0, 2]
    assert table[metric].isna().tolist() == [False, False, False, True]


def test_leader_is_none_without_successful_trials(make_results):
    assert rank_results(make_results({1: [None]})).leader is None


def test_stopped_configurations_rank_last_and_are_excluded_from_statistics(make_results):
    statuses = ["stopped", "ok", "failed"]
    ranking = rank_results(make_results({1: [0.9], 2: [0.2], 3: [None]}, status=statuses))
    assert ranking.table["configuration"].tolist() == ["2", "3", "1"]
    assert ranking.trials["configuration"].tolist() == ["2", "3"]


def test_tuning_selects_on_validation_and_flags_range_bounds(make_results):
    test_scores = {1: [0.9, 0.1], 2: [0.5, 0.2], 3: [0.9, 0.3]}
    val_scores = {1: [0.1, 0.1], 2: [0.8, 0.2], 3: [0.1, 0.3]}
    results = make_results(
        test_scores, axis="rate", val_scores=val_scores, configuration=["a", "b"] * 3, seed=0
    )
    trials = results.trials.assign(tuned=results.trials["rate"].astype(str))
    ranking = rank_configurations(trials, replace(results.tasks["t"], axes=[], tuned=["rate"]))
    rows = ranking.table[["configuration", "rate", "f1", "at_edge"]].to_numpy().tolist()
    assert rows == [["a", 2, 0.5, False], ["b", 3, 0.3, True]]
    assert len(ranking.trials) == 2
