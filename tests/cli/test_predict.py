import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

import archsweep

QUERY = pd.DataFrame(
    {
        "code": ["007", "010", "3", "4"],
        "Hue": ["red", "blue", "pink", None],
        "weight": [0.5, 0.25, None, 1.5],
    }
)


def export_model(run_cli, classes, **settings):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"weight": rng.random(60), "hue": ["red", "green"] * 30})
    task = {"name": "table", "data": frame.assign(y=np.resize(classes, 60)), "target": "y"}
    task |= {"split": [0.6, 0.2, 0.2], **settings}
    study = {"seeds": 1, "tasks": [task], "models": ["dense"], "training": {"epochs": 1}}
    archsweep.run(study, "o")
    assert run_cli("export", "o", "--out", "m.keras")[0] == 0
    return keras.saving.load_model("m.keras")


def test_every_format_gives_the_probabilities_of_the_model(run_cli):
    model = export_model(run_cli, ["cow", "ant", "bee"], missing="impute")
    inputs = np.array([[0.5, 0, 1], [0.25, 0, 0], [np.nan, 0, 0], [1.5, 0, 0]], "float32")
    expected = pd.DataFrame(np.asarray(model(inputs)), columns=["ant", "bee", "cow"])
    QUERY.to_csv("q.csv", index=False)
    QUERY.to_csv("q.TSV", sep="\t")
    QUERY.to_excel("q.xlsx", index=False)
    QUERY.to_parquet("q.parquet")
    QUERY.to_json("q.jsonl", orient="records", lines=True)
    for path in Path().glob("q.*"):
        status, out, err = run_cli("predict", "m.keras", path)
        assert (status, err.count("all zeros"), "'blue'" in err) == (0, 1, True), err
        results = pd.DataFrame(map(json.loads, out.splitlines()))
        actual = pd.DataFrame(list(results["probabilities"]))
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-5)
        assert list(results["prediction"]) == list(expected.idxmax(axis=1))
        assert list(results["code"]) == list(QUERY["code"])
    QUERY.assign(weight=np.inf).to_csv("q.csv")
    assert "line 2: weight: Input should be a finite" in run_cli("predict", "m.keras", "q.csv")[2]


def test_label_has_a_probability_and_rejects_empty_cells(run_cli):
    model = export_model(run_cli, ["fraud", "legit", "legit"])
    QUERY[:1].to_csv("q.csv", index=False)
    result = json.loads(run_cli("predict", "m.keras", "q.csv")[1])
    expected = np.asarray(model(np.array([[0.5, 0, 1]], "float32"))).item()
    assert result["probability"] == pytest.approx(expected, abs=1e-5)
    QUERY.to_csv("q.csv", index=False)
    status, out, err = run_cli("predict", "m.keras", "q.csv")
    assert (status, out, "q.csv, line 4: weight: the value is empty" in err) == (2, "", True)
