"""Run directories and exported models of earlier releases open without loss."""

import json
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

import keras
import numpy as np
import pytest

from archsweep.storage.results_reader import read_results
from archsweep.storage.store import open_store

LAYERS = Path(__file__).parents[1] / "fixtures" / "format-1-layers"
RECORDED = json.loads((LAYERS / "outputs.json").read_text())


def assert_recorded_outputs(path, name):
    import_module("archsweep_models.layers")
    outputs = keras.saving.load_model(path)(np.array(RECORDED["inputs"], "float32"))
    np.testing.assert_allclose(outputs, RECORDED["outputs"][name], atol=1e-5)


@pytest.mark.parametrize("name", RECORDED["outputs"])
def test_exported_custom_layers_give_recorded_outputs(name):
    assert_recorded_outputs(LAYERS / f"{name}.keras", name)


@pytest.mark.parametrize("name", RECORDED["outputs"])
def test_stored_weights_export_to_recorded_outputs(run_cli, name):
    shutil.copytree(LAYERS, "old")
    (results,) = read_results(Path("old")).values()
    architecture = results.trials.set_index("model")["architecture"][name]
    status, _, stderr = run_cli("export", "old", "--architecture", architecture, "--out", "m.keras")
    assert status == 0, stderr
    assert_recorded_outputs("m.keras", name)


def test_list_valued_axes_are_recovered():
    (results,) = read_results(LAYERS).values()
    expected = {"4": [4], "4-3": [4, 3], "none": []}
    assert results.tasks["multiplication"].list_values == {"hidden": expected}


def test_format_1_is_migrated_only_by_a_run(run_cli, write_study):
    shutil.copytree(LAYERS.with_name("format-1"), "old")
    path = Path("old/study.db")
    original = path.read_bytes()
    assert run_cli("report", "old", "--out", "report")[0] == 0
    assert run_cli("export", "old", "--out", "m.keras")[::2] == (0, "")
    assert path.read_bytes() == original
    with open_store(path.parent) as store:
        models = {key: store.get_model(key) for key in store.get_statuses()}

    assert run_cli("run", write_study(), "--out", "old")[0] == 0
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
    with open_store(path.parent) as store:
        assert {key: store.get_model(key) for key in models} == models
    assert run_cli("export", "old", "--out", "m.keras")[::2] == (0, "")
