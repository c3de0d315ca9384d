from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import Direction, get_metric
from archsweep.stats.regression import check_regressions
from archsweep.stats.score_drops import detect_score_drops
from archsweep.stats.score_matrix import ScoreMatrix
from archsweep.stats.task_identity import describe_task_change

OLD_SCORES = {1: [0.60, 0.62], 2: [0.70, 0.73], 3: [1.0, 1.0], 4: [0.5, 0.51]}


def list_regressions(gate):
    return [(regression.configuration, regression.kind) for regression in gate.regressions]


def test_unchanged_rerun_passes(make_results):
    gate = check_regressions(make_results(OLD_SCORES, train_seconds=0.05), make_results(OLD_SCORES))
    assert (gate.passed, gate.compared_count, gate.notes) == (True, 4, [])


def test_only_score_changes_beyond_seed_noise_are_regressions(make_results):
    new = make_results(OLD_SCORES | {1: [0.3, 0.33], 2: [0.69, 0.72], 4: [0.9, 0.91]})
    assert list_regressions(check_regressions(new, make_results(OLD_SCORES))) == [("1", "score")]
    loss_gate = check_regressions(
        make_results(OLD_SCORES | {1: [0.9, 0.92]}, "mse"), make_results(OLD_SCORES, "mse")
    )
    assert list_regressions(loss_gate) == [("1", "score")]


def test_new_failures_are_regressions(make_results):
    with_failure = make_results(OLD_SCORES | {2: [0.7, None]})
    assert list_regressions(check_regressions(with_failure, make_results(OLD_SCORES))) == [
        ("2", "failure")
    ]
    assert check_regressions(with_failure, with_failure).passed


def test_slowdowns_are_regressions(make_results):
    old, new = (
        make_results(OLD_SCORES, train_seconds=1),
        make_results(OLD_SCORES, train_seconds=[3, 3] + [1] * 6),
    )
    assert list_regressions(check_regressions(new, old)) == [("1", "time")]
    assert check_regressions(new, old, time_ratio=4).passed
    assert list_regressions(
        check_regressions(make_results(OLD_SCORES, train_seconds=0.2), make_results(OLD_SCORES))
    ) == [("", "time")]
    assert (
        "timed alone"
        in check_regressions(make_results(OLD_SCORES, time_basis="shared"), old).notes[0]
    )


@pytest.mark.parametrize(
    ("metric", "old", "new", "expected_pass"),
    [
        ("mse", [5e-8], [0.25], False),
        ("mse", [0.001], [0.01], False),
        ("mse", [5e-8], [9e-8], True),
        ("mse", [0.25], [0.2501], True),
        ("mse", [0.25], [5e-8], True),
        ("f1", [0.9], [0.8], False),
        ("f1", [0.9], [0.895], True),
        ("r2", [0.9], [-0.1], False),
        ("mse", [4e-7, 2e-7], [0.1, 0.358], False),
        ("mse", [4e-7, 2e-7, 5e-7], [4e-7, 0.25, 0.44], False),
        ("accuracy", [1.0, 1.0], [0.5, 0.8], False),
        ("accuracy", [1.0, 0.5, 0.9], [0.5], False),
        ("accuracy", [0.5, 1.0, 0.9], [0.5], True),
    ],
)
def test_clear_drops_fail_with_few_seeds(make_results, metric, old, new, expected_pass):
    gate = check_regressions(make_results({1: new}, metric), make_results({1: old}, metric))
    assert list_regressions(gate) == ([] if expected_pass else [("1", "score")])
    assert (gate.compared_count, gate.errors) == (1, [])


@pytest.mark.parametrize(("seed_count", "sd"), [(2, 0.15), (3, 0.01)])
def test_false_alarm_rate_is_at_most_alpha(seed_count, sd):
    rng, metric = np.random.default_rng(0), get_metric("accuracy")
    alarm_count = 0
    for _ in range(100):
        new, old = (
            ScoreMatrix(pd.DataFrame(rng.normal(0.5, sd, (seed_count, 3))), metric) for _ in "ab"
        )
        alarm_count += detect_score_drops(new, old, 0.05, 0.5)["is_drop"].any()
    assert binomtest(alarm_count, 100, 0.05, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("seed_count", [1, 2])
def test_drop_on_further_split_fails(make_results, seed_count):
    def add_split(value):
        results = make_results({1: [0.9, 0.91][:seed_count]})
        scores = results.trials[["trial"]].assign(split="length=50", metric="f1", value=value)
        return replace(results, scores=scores)

    assert check_regressions(add_split(0.95), add_split(0.95)).passed
    [regression] = check_regressions(add_split(0.5), add_split(0.95)).regressions
    assert regression.message == "f1 on length=50 went from 0.95 to 0.5; higher is better"
    assert "length=50" in check_regressions(make_results({1: [0.9]}), add_split(0.95)).notes[0]


def test_gate_uses_given_direction(make_results):
    old, new = make_results({1: [0.1]}, "regret"), make_results({1: [0.9]}, "regret")
    old.tasks["t"].directions["regret"] = Direction.MAXIMIZE
    assert check_regressions(new, old).passed
    new.tasks["t"].directions["regret"] = Direction.MINIMIZE
    assert not check_regressions(new, old).passed


@pytest.mark.parametrize(
    ("scores", "options"),
    [
        ({9: [0.5]}, {}),
        ({1: [0.5]}, {"seed": 7}),
        ({1: [0.5]}, {"status": "stopped"}),
        ({1: [None]}, {}),
        ({1: [0.5]}, {"metric": "mse"}),
        ({1: [0.5]}, {"task": "other"}),
    ],
)
def test_gate_fails_if_no_score_was_checked(make_results, scores, options):
    gate = check_regressions(make_results(scores, **options), make_results({1: [0.5]}))
    assert not gate.passed
    assert gate.errors[-1] == "No score was checked."


def test_subset_passes_unless_unfinished_or_replaced(make_results):
    old, subset = make_results(OLD_SCORES), make_results({1: OLD_SCORES[1]})
    gate = check_regressions(subset, old)
    assert (gate.passed, gate.compared_count, gate.old_count) == (True, 1, 4)
    assert "not checked: 2; 3; 4." in gate.notes[0]
    unfinished = replace(subset, study=replace(subset.study, planned=8))
    assert "2 of 8 trials" in check_regressions(unfinished, old).errors[0]
    empty = replace(unfinished, trials=unfinished.trials[:0])
    assert "0 of 8 trials" in check_regressions(empty, old).errors[0]
    replaced = make_results({1: OLD_SCORES[1], 9: [0.1, 0.1]})
    assert "instead: 9." in check_regressions(replaced, old).errors[0]


def test_stopping_old_leader_fails(make_results):
    stopped = make_results(OLD_SCORES, status=["ok"] * 4 + ["stopped"] * 2 + ["ok"] * 2)
    assert "the old leader, 3," in check_regressions(stopped, make_results(OLD_SCORES)).errors[0]
    assert check_regressions(stopped, stopped).passed


def test_different_task_is_not_compared(make_results):
    old, new = make_results({1: [0.9]}), make_results({1: [0.1]})
    old.tasks["t"].settings["bits"], new.tasks["t"].settings["bits"] = 4, 8
    gate = check_regressions(new, old)
    assert not gate.regressions
    assert "bits went from 4 to 8" in gate.errors[0]


@pytest.mark.parametrize(
    ("old", "new", "expected_change"),
    [
        (({"bits": 4},), ({"bits": 4, "added": 1},), ""),
        (({"test_lengths": [5]}, "a"), ({"test_lengths": [5, 9]}, "a"), ""),
        (({"tests": {"x": {"n": 1}}},), ({"tests": {"x": {"n": 2}}},), "tests.x went"),
        (({"path": "/a/d.csv"}, "a"), ({"path": "/b/e.csv"}, "a"), ""),
        (({"path": "/a/d.csv"}, "a"), ({"path": "/a/d.csv"}, "b"), "the content"),
        (({}, "a"), ({}, "b"), "the content"),
        (({"path": "/a/d.csv"},), ({"path": "/b/d.csv"}, "b"), ""),
        (({"path": "/a/d.csv"},), ({"path": "/a/e.csv"}, "b"), "path went"),
    ],
)
def test_task_identity_depends_on_settings_and_files(old, new, expected_change):
    def create_task(settings, data_key=""):
        return TaskMetadata("t", "real", "mse", 1, settings, data_key=data_key)

    change = describe_task_change(create_task(*new), create_task(*old))
    assert change.startswith(expected_change)
    assert bool(change) == bool(expected_change)


def replace_task(results, **changes):
    return replace(results, tasks={"t": replace(results.tasks["t"], **changes)})


def test_shared_dataset_does_not_hide_drop(make_results):
    scores = np.random.default_rng(0).normal(0.7, 0.01, 30)
    new, old = (
        replace_task(make_results({1: values}), shares_dataset=True, sizes={"train": 2, "test": 1})
        for values in (scores - 0.01, scores)
    )
    assert list_regressions(check_regressions(new, old)) == [("1", "score")]


LEGACY_SETTINGS = {"data_seed": 0}
DEFAULT_SETTINGS = {"data_seed": None, "allow_overlap": False, "group": None}


@pytest.mark.parametrize(
    ("old", "new", "expected_pass", "expected_note_count"),
    [
        (LEGACY_SETTINGS, DEFAULT_SETTINGS, True, 1),
        (DEFAULT_SETTINGS, LEGACY_SETTINGS, True, 1),
        (LEGACY_SETTINGS, {"data_seed": 0, "allow_overlap": True}, True, 0),
        ({"data_seed": 3}, DEFAULT_SETTINGS, False, 0),
        (DEFAULT_SETTINGS | {"data_seed": 0}, DEFAULT_SETTINGS, False, 0),
        (DEFAULT_SETTINGS | {"allow_overlap": True}, DEFAULT_SETTINGS, False, 0),
    ],
)
def test_legacy_protocol_is_compared_with_note(
    make_results, old, new, expected_pass, expected_note_count
):
    gate = check_regressions(
        *(replace_task(make_results(OLD_SCORES), settings=settings) for settings in (new, old))
    )
    assert gate.passed == expected_pass
    assert sum("allow_overlap = true" in note for note in gate.notes) == expected_note_count
