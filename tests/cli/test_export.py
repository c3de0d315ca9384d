import json
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics

import archsweep
from archsweep.data.splits import Splits
from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import load_study
from archsweep.storage.model_file import read_metadata
from archsweep.storage.results_reader import read_results

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def get_test_split(study, seed, fold=0):
    return Splits(create_plan(load_study(study)).trials[0].task, seed, fold).by_name["test"]


def run_predict(run_cli, model, records):
    Path("q.jsonl").write_text("\n".join(map(json.dumps, records)))
    status, out, err = run_cli("predict", model, "q.jsonl")
    assert status == 0, err
    return [json.loads(line)["prediction"] for line in out.splitlines()]


def test_exported_gru_reproduces_score_in_plain_keras(run_cli):
    task, model = {"name": "cycle", "samples": 600, "max_swaps": 4}, {"name": "gru", "units": 8}
    study = {"seeds": 2, "tasks": [task], "models": [model], "training": {"learning_rate": 0.01}}
    best = archsweep.run(study, "o").trials.sort_values("val_f1").iloc[-1]
    assert run_cli("export", "o", "--out", "m.keras")[0] == 0
    with zipfile.ZipFile("m.keras") as archive:
        assert b"archsweep" not in archive.read("config.json")
    test, metadata = get_test_split(study, best["seed"]), read_metadata(Path("m.keras"))
    predicted = np.asarray(keras.saving.load_model("m.keras")(test.inputs.astype("f4")))[:, 0]
    assert metrics.f1_score(test.targets, predicted >= metadata.threshold) == pytest.approx(
        best["f1"]
    )
    assert metrics.mean_squared_error(test.targets, predicted) == pytest.approx(
        best["mse"], abs=1e-5
    )
    records = [{"swaps": x[:n].tolist()} for x, n in zip(test.inputs, test.lengths, strict=True)]
    *predictions, long = run_predict(run_cli, "m.keras", [*records, {"swaps": [[1, 2]] * 50}])
    assert (predictions, long in (0, 1)) == (list(predicted >= metadata.threshold), True)


def test_evicted_model_is_trained_again(run_cli, write_study, monkeypatch):
    monkeypatch.setattr("archsweep.storage.store.MAX_MODELS_PER_TASK", 1)
    worst = archsweep.run(write_study(), "o").trials.sort_values("val_mse").iloc[-1]
    choice = "--architecture", worst["architecture"], "--seed", worst["seed"]
    assert "trained again" in run_cli("export", "o", "--out", "m.keras", *choice)[2]
    test = get_test_split(write_study(), worst["seed"])
    predicted = keras.saving.load_model("m.keras")(test.inputs.astype("f4"))
    assert metrics.mean_squared_error(test.targets, predicted) == pytest.approx(
        worst["mse"], abs=1e-6
    )
    Path("q.jsonl").write_text('{"a": 1, "b": 2}\n\n{"a": 99999, "b": 2}')
    status, out, err = run_cli("predict", "m.keras", "q.jsonl")
    assert (status, out, "q.jsonl, line 3" in err) == (2, "", True)
    Path("mine.keras").write_text("another model")
    assert run_cli("export", "o", "--out", "mine.keras")[0] == 2


def test_exported_regression_includes_scaling(run_cli):
    table = datasets.load_diabetes(as_frame=True, scaled=False).frame
    table.to_csv("d.csv", index=False)
    task = {"name": "table", "path": "d.csv", "target": "target", "kind": "real"}
    trials = archsweep.run({"tasks": [task], "models": ["dense"]}, "o").trials
    assert (list(trials["fold"]), trials["r2"].mean() > 0.35) == ([0, 1, 2, 3, 4], True)
    Path("d.csv").unlink()
    assert run_cli("export", "o", "--out", "m.keras")[0] == 0
    predicted = run_predict(run_cli, "m.keras", table.drop(columns="target").to_dict("records"))
    assert metrics.r2_score(table["target"], np.ravel(predicted)) > 0.4


def test_format_1_run_directory_and_model_open(run_cli):
    shutil.copytree(FORMAT_1, "old")
    (results,) = read_results(Path("old")).values()
    recorded = pd.read_csv("old/scores.csv")
    pd.testing.assert_frame_equal(results.trials[list(recorded)], recorded, check_dtype=False)
    assert len(results.curves) == recorded["epochs"].sum()
    assert run_cli("report", "old", "--out", "report")[0] == 0
    assert run_cli("export", "old", "--out", "again.keras")[0] == 0
    for model in "old/model.keras", "again.keras":
        assert run_predict(run_cli, model, [{"a": 5, "b": 7}, {"a": 1000, "b": 234}]) == [12, 1234]
