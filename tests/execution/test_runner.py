import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import archsweep
from archsweep.storage.output_directory import lock_directory

SCORE_COLUMNS = ["trial", "accuracy", "f1", "mse", "val_mse", "epochs"]


def test_run_writes_documented_columns(run_cli, write_study, tmp_path):
    status, out, err = run_cli(
        "run", write_study(training="grid.learning_rate = [0.01, 1e30]"), "--out", "o"
    )
    assert (status, "8 of 8 trials" in err, "dense(hidden=" in out) == (0, True, True)
    trials = pd.read_csv(tmp_path / "o" / "results.csv")
    columns = "task model architecture seed status parameters epochs accuracy f1 mse val_accuracy"
    columns += " val_f1 val_mse train_seconds time_basis hidden learning_rate exact_match train_f1"
    assert set(columns.split()) <= set(trials)
    assert list(trials["status"]) == ["ok", "ok", "diverged", "diverged"] * 2
    assert list(trials["parameters"].unique()) == [9 * 4 + 5 * 4, 9 * 8 + 9 * 4]
    assert trials["configuration"].nunique() == 4  # rates are not pooled as seeds
    first = next(line for line in out.splitlines() if "dense(" in line)
    assert "learning_rate=0.01" in first
    assert "constant" in (tmp_path / "o" / "leaderboard.md").read_text()


def test_second_run_trains_only_new_trials(trained_keys, write_study, tmp_path, run_cli):
    first = archsweep.run(write_study(), tmp_path / "o")
    assert len(first.curves) == 4 * 3
    trained_keys.clear()
    larger = write_study("grid.hidden = [[8], [4], [6]]", top="seeds = 3")
    assert "5 of 9 trials to train" in run_cli("run", larger, "--out", "o", "--dry-run")[1]
    second = archsweep.run(larger, tmp_path / "o")
    assert len(trained_keys) == 5
    assert len(first.trials[SCORE_COLUMNS].merge(second.trials[SCORE_COLUMNS])) == 4
    pd.testing.assert_frame_equal(
        archsweep.run(larger).trials[SCORE_COLUMNS], second.trials[SCORE_COLUMNS]
    )


def test_changed_study_extends_store_and_is_reported_alone(
    trained_keys, write_study, tmp_path, run_cli
):
    old = archsweep.run(write_study(), tmp_path / "o")
    assert (
        "changed"
        in run_cli("run", write_study(training="learning_rate = 0.1"), "--out", "o", "--dry-run")[1]
    )
    new = archsweep.run(write_study(training="learning_rate = 0.1"), tmp_path / "o")
    assert set(pd.read_csv(tmp_path / "o" / "results.csv")["trial"]) == set(new.trials["trial"])
    assert not set(old.trials["trial"]) & set(new.trials["trial"])
    trained_keys.clear()
    pd.testing.assert_frame_equal(archsweep.run(write_study(), tmp_path / "o").trials, old.trials)
    assert not trained_keys


def test_solo_trials_are_timed_alone_with_equal_scores(trained_keys, write_study, tmp_path):
    study = write_study("hidden = 4", 'engine = "keras"')
    shared, solo = (archsweep.run(study, tmp_path, solo=s).trials for s in (False, True))
    assert (set(shared["time_basis"]), set(solo["time_basis"])) == ({"shared"}, {"measured"})
    assert list(solo["mse"]) == pytest.approx(list(shared["mse"]), abs=1e-5)


def test_engines_give_equal_scores_and_report_names_them(trained_keys, write_study, tmp_path):
    trials = archsweep.run(write_study(training='grid.engine = ["auto", "keras"]'), tmp_path).trials
    native, keras = (trials[trials["engine"] == name] for name in ("native", "keras"))
    assert (len(native), set(native["training.engine"])) == (4, {"auto"})
    assert list(native["mse"]) == pytest.approx(list(keras["mse"]), abs=1e-5)
    assert "| Engine |" in (tmp_path / "leaderboard.md").read_text()


def test_halving_gives_promoted_trials_their_full_run_scores(trained_keys, write_study):
    grid = "grid.hidden = { depths = [1], widths = [1, 2, 4, 8, 16, 32] }"
    task = "data_seed = 0\nallow_overlap = true"
    unhalved = archsweep.run(write_study(grid, "learning_rate = 0.03", task=task)).trials
    results = archsweep.run(
        write_study(grid, "learning_rate = 0.03\n[search]\nhalving = [1]\nkeep = 0.3", task=task)
    )
    finished, stopped = (results.trials.query(f"status == '{s}'") for s in ("ok", "stopped"))
    assert (len(finished), len(stopped), set(stopped["epochs"])) == (4, 8, {1})
    assert stopped["mse"].isna().all()
    assert len(finished[SCORE_COLUMNS].merge(unhalved[SCORE_COLUMNS])) == 4
    assert finished["val_mse"].mean() < unhalved["val_mse"].median()


def test_breakdown_and_unseen_splits_are_scored(trained_keys):
    task = {"name": "cycle", "samples": 600, "max_n": 3, "max_swaps": 6, "breakdown": ["n"]}
    task |= {"allow_overlap": True}  # else every test example is unseen
    results = archsweep.run({"tasks": [task], "models": ["dense"], "training": {"epochs": 2}})
    counts = (
        results.scores.query("metric in ['tp', 'fp', 'fn', 'tn']").groupby("split")["value"].sum()
    )
    assert counts["test:n=2"] + counts["test:n=3"] == 90
    assert 0 < counts["unseen"] < 90
    assert {"constant", "parity", "ceiling"} <= set(results.baselines["name"])


def test_gate_passes_rerun_and_fails_score_drop(run_cli, write_study):
    for out, rate in ("old", 0.05), ("same", 0.05), ("worse", 1e-9):
        task = "allow_overlap = true"  # three epochs are too few to generalize
        study = write_study("hidden = 32", f"learning_rate = {rate}", "seeds = 8", task)
        run_cli("run", study, "--out", out)
    assert run_cli("report", "same", "--against", "old")[0] == 0
    status, out, _ = run_cli("report", "worse", "--against", "old")
    assert (status, "dense(hidden=32)" in out) == (1, True)
    assert run_cli("report", "old", "worse", "--out", "both")[0] == 0


def overwrite_pages(path):
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


def set_newer_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("study.db", overwrite_pages, "damaged"),
        ("study.db", lambda path: path.write_text("my notes " * 100), "not archsweep's"),
        ("study.db", set_newer_version, "newer archsweep"),
        ("results.csv", lambda path: path.write_text("my own results"), "not written by archsweep"),
    ],
)
def test_corrupt_run_directory_is_rejected_and_unmodified(
    run_cli, write_study, tmp_path, name, corrupt, message
):
    run_cli("run", write_study(), "--out", "o")
    corrupt(tmp_path / "o" / name)
    before = {path: path.read_bytes() for path in (tmp_path / "o").rglob("*.*")}
    status, _, err = run_cli("run", write_study(top="seeds = 3"), "--out", "o")
    assert (status, message in err) == (2, True)
    assert before == {path: path.read_bytes() for path in before}


def test_locked_directory_rejects_run_but_allows_report(run_cli, write_study, tmp_path):
    run_cli("run", write_study(), "--out", "o")
    with lock_directory(tmp_path / "o"):
        status, _, err = run_cli("run", write_study(), "--out", "o")
        assert (status, "another run is using" in err) == (2, True)
        assert run_cli("report", "o")[0] == 0


def test_full_disk_keeps_stored_trials(run_cli, write_study, monkeypatch, trained_keys):
    run_cli("run", write_study(), "--out", "o")
    connect = sqlite3.connect

    def connect_with_size_limit(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")  # SQLite keeps it at the present size
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_with_size_limit)
        status, _, err = run_cli("run", write_study(top="seeds = 30"), "--out", "o")
    assert (status, "disk is full" in err) == (2, True)
    trained_keys.clear()
    assert (run_cli("run", write_study(), "--out", "o")[0], trained_keys) == (0, [])


def test_read_only_directory_is_named_in_error(run_cli, write_study, monkeypatch):
    def raise_read_only(*_, **__):  # permission bits do not bind root, who runs CI
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr("pathlib.Path.mkdir", raise_read_only)
    status, _, err = run_cli("run", write_study(), "--out", "o")
    assert (status, "cannot write to o: Read-only file system" in err) == (2, True)


def test_range_test_finds_learning_rate_that_lowers_loss(run_cli, write_study, tmp_path):
    assert (
        run_cli("lr-find", write_study("hidden = 32", "tune.learning_rate = [1, 2]"), "--out", "o")[
            0
        ]
        == 0
    )
    curve = pd.read_csv(tmp_path / "o" / "lr-find.csv").set_index("learning_rate")["loss"]
    assert curve.index[0] == pytest.approx(1e-5)
    assert curve.min() < 0.6 * curve.iloc[0]
    assert (tmp_path / "o" / "figures" / "range-test.png").exists()


def test_sample_and_list_commands_print_expected_fields(run_cli):
    rows = [
        json.loads(line)
        for line in run_cli("sample", "addition", "-n", 5, "--set", "bits=70")[1].splitlines()
    ]
    assert [row["a"] + row["b"] for row in rows] == [row["result"] for row in rows] != []
    row = json.loads(run_cli("sample", "cycle", "-n", 1, "--seed", 3)[1])
    assert (row["input"], row["target"]) == (row["swaps"], row["label"])
    assert all(
        text in run_cli("list")[1] for text in ("units = 64", "cycle-depth", "max_swaps = 20")
    )


def test_stored_run_reuses_summary_until_study_changes(run_cli, write_study, monkeypatch):
    first = run_cli("run", write_study(), "--out", "o")[:2]
    with monkeypatch.context() as patch:
        patch.setattr(
            "archsweep.storage.results_reader.read_store",
            lambda *_: pytest.fail("results were read"),
        )
        assert run_cli("run", write_study(), "--out", "o")[:2] == first
    assert "2 configurations" in first[1]
    assert "1 configuration," in run_cli("run", write_study("hidden = [4]"), "--out", "o")[1]


def test_every_run_reports_failed_trials(run_cli, write_study, monkeypatch):
    monkeypatch.setattr("archsweep.execution.worker.load_engine", lambda _: 1 / 0)
    for _ in range(2):
        status, _, err = run_cli("run", write_study(), "--out", "o")
        assert (status, "4 failed, such as dense" in err) == (1, True)
