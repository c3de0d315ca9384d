import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

SUITE = """
import pytest

@pytest.mark.archsweep("study.toml")
def test_study(sweep):
    assert len(sweep) == 2
"""


@pytest.fixture
def suite(pytester, write_study, trained_keys):
    shutil.copy(write_study(training="grid.learning_rate = [0.01, 1e30]"), pytester.path)
    pytester.makepyfile(test_suite=SUITE)
    return pytester


def read_strict_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


def test_each_configuration_is_an_entry_and_each_seed_a_round(suite, trained_keys, run_cli):
    suite.chdir()
    result = suite.runpytest_inprocess("--benchmark-json=out.json")
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["*archsweep*", "*dense(hidden=*"])
    assert len(trained_keys) == len(set(trained_keys)) == 8
    entry, diverged, *_ = read_strict_json(suite.path / "out.json")["benchmarks"]
    trials = pd.read_csv(suite.path / "reports/latest/results.csv")[:2]
    assert entry["stats"]["data"] == pytest.approx(list(trials["train_seconds"]), rel=1e-4)
    for key in "accuracy", "f1", "mse", "train_seconds", "parameters":
        assert entry["extra_info"][key] == pytest.approx(trials[key].mean(), rel=1e-4)
    for key in "task", "architecture", "time_basis":
        assert entry["extra_info"][key] == trials[key][0]
    assert diverged["extra_info"]["rows"][0]["status"] == "diverged"
    assert run_cli("report", suite.path / "out.json", "--out", "again")[0] == 0
    assert len(pd.read_csv("again/results.csv")) == 8


def test_keyword_selection_retrains_only_selected_entries(suite, trained_keys):
    for _ in range(2):
        result = suite.runpytest_inprocess(
            "-k", "hidden4", "--benchmark-disable", "--archsweep-out=o"
        )
        result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*nothing was timed*"])
    assert (len(trained_keys), len(set(trained_keys))) == (8, 4)
    assert set(pd.read_csv(suite.path / "o/results.csv")["hidden"]) == {4}


def test_large_grid_is_one_entry_with_all_rows(suite, monkeypatch):
    monkeypatch.setattr("archsweep.pytest_plugin.entries.MAX_ENTRIES_PER_TASK", 3)
    suite.makepyfile(test_suite=SUITE.replace("== 2", "== 8"))
    suite.runpytest_inprocess("--benchmark-json=out.json").assert_outcomes(passed=1)
    (entry,) = read_strict_json(suite.path / "out.json")["benchmarks"]
    assert len(entry["extra_info"]["rows"]) == 8


def test_interrupt_keeps_finished_scores(suite, monkeypatch):
    def interrupt(progress, keys):
        raise KeyboardInterrupt

    monkeypatch.setattr("archsweep.execution.progress.ProgressReporter.advance", interrupt)
    monkeypatch.setattr("archsweep.execution.scheduler._MAX_NATIVE_TRIALS_PER_JOB", 2)
    result = suite.runpytest_inprocess(no_reraise_ctrlc=True)
    finished_count = len(pd.read_csv(suite.path / "reports/latest/results.csv"))
    assert 0 < finished_count < 8
    result.stdout.fnmatch_lines(
        [f"{8 - finished_count} trials did not finish, and were not timed."]
    )


@pytest.mark.slow
def test_xdist_keeps_scores(suite):
    result = suite.runpytest_subprocess("-n", "2")
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["*nothing was timed*"])
    assert len(pd.read_csv(suite.path / "reports/latest/results.csv")) == 8


def test_run_without_marker_imports_and_writes_nothing(pytester):
    pytester.makepyfile("import sys\ndef test(): assert not {'keras', 'pandas'} & set(sys.modules)")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= archsweep =*")
    assert not (pytester.path / "reports").exists()


@pytest.mark.slow
def test_example_plugin_passes_its_tests(pytester):
    example = Path(__file__).parents[2] / "examples" / "majority_plugin"
    shutil.copytree(example, pytester.path, dirs_exist_ok=True)
    pytester.run(sys.executable, "-m", "pytest", "tests").assert_outcomes(passed=3)
