"""An export reproduces the recorded test scores, or fails with the cause."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn import metrics

import archsweep
from archsweep.data.splits import Splits
from archsweep.engine.keras.serialization import save_model
from archsweep.execution.runner import load_plan
from archsweep_models.dense import Dense

PLUGIN = """
import keras
import numpy as np
from keras import layers
from archsweep import Examples, Scaling, Shapes, Task

class Offset(Task):
    samples: int = 100
    dtype: str = "float32"
    def shapes(self):
        return Shapes("real", 2)
    def draw(self, rng, count):
        values = rng.normal(size=(count, 2))
        offset = 1e5 if self.dtype == "float32" else 1e10
        inputs = (values * [1e-9, 1] + [0, offset]).astype(self.dtype)
        targets = values.sum(axis=1, keepdims=True)
        return Examples(inputs, targets * 1e-9 if self.dtype == "float32" else targets + 1e9)
    def scaling(self, train):
        arrays = train.inputs.astype(float), train.targets
        return Scaling(*(moment(one, axis=0) for one in arrays for moment in (np.mean, np.std)))

class Padded(Task):
    samples: int = 100
    has_zero_steps: bool = False
    def shapes(self):
        return Shapes("real", 1, length=4)
    def draw(self, rng, count):
        lengths = rng.integers(1, 5, count)
        values = rng.integers(0 if self.has_zero_steps else 1, 9, (count, 4))
        inputs = values * (np.arange(4) < lengths[:, None])
        return Examples(inputs[..., None], inputs.sum(axis=1, keepdims=True) / 10, lengths)
    def scaling(self, train):
        return Scaling(np.array([5.0]), np.array([2.0]))

def halve(x):
    return x * 0.5

class Gain(layers.Layer):
    def __init__(self, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.gain = gain
    def call(self, x):
        return x * self.gain

class Forgetful(Gain):
    def get_config(self):
        return {"name": self.name}

class Unsavable(Gain):
    def get_config(self):
        raise OSError("no config here")

def build(shapes, layer):
    class Local(Gain):
        pass
    first = {
        "plain": [layers.Identity()],
        "custom": [layers.Lambda(halve), Gain(3.0)],
        "lambda": [layers.Lambda(lambda x: x * 0.5)],
        "forgetful": [Forgetful(3.0)],
        "unsavable": [Unsavable()],
        "local": [Local()],
    }[layer]
    return keras.Sequential([keras.Input((2,)), *first, layers.Dense(1)])
"""
EXPORT = "export", "o", "--out", "m.keras"


@pytest.fixture(autouse=True)
def plugin_file(run_cli):
    Path("mine.py").write_text(PLUGIN)


def create_study(task="Offset", model="dense", **settings):
    model = {"name": "mine.py:build", "layer": model} if model != "dense" else model
    task = {"name": f"mine.py:{task}"} | settings
    training = {"epochs": 3, "learning_rate": 0.01}
    return {"seeds": 1, "tasks": [task], "models": [model], "training": training}


def get_splits(study):
    return Splits(load_plan(study, {}).trials[0].task, 0, 0)


def query_store(statement):
    with closing(sqlite3.connect("o/study.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def predict_inputs(run_cli, inputs, *options):
    Path("q.jsonl").write_text("\n".join(json.dumps({"input": one.tolist()}) for one in inputs))
    status, out, err = run_cli("predict", "m.keras", "q.jsonl", *options)
    return [json.loads(line)["prediction"] for line in out.splitlines()] if status == 0 else err


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("Offset", {}),
        ("Offset", {"dtype": "float64"}),
        ("Padded", {}),
        ("Padded", {"has_zero_steps": True}),
    ],
)
def test_scaling_is_reproduced_without_the_task_file(run_cli, task, settings):
    study = create_study(task, **settings)
    (recorded,) = archsweep.run(study, "o").trials["mse"]
    test = get_splits(study).by_name["test"]
    Path("mine.py").unlink()
    status, _, err = run_cli(*EXPORT)
    if "dtype" in settings and keras.backend.backend() == "jax":
        assert (status, "float32" in err, Path("m.keras").exists()) == (2, True, False)
        return
    assert (status, err) == (0, "")
    inputs = [one[:count] for one, count in zip(test.inputs, test.step_counts, strict=True)]
    actual = metrics.mean_squared_error(test.targets, predict_inputs(run_cli, inputs))
    assert actual == pytest.approx(recorded, rel=1e-4, abs=0)


def test_custom_objects_load_from_the_unedited_plugin(run_cli):
    study = create_study(model="custom")
    (recorded,) = archsweep.run(study, "o").trials["mse"]
    test = get_splits(study).by_name["test"]
    assert run_cli(*EXPORT)[::2] == (0, "")
    predicted = predict_inputs(run_cli, test.inputs, "--plugin", "mine.py")
    actual = metrics.mean_squared_error(test.targets, predicted)
    assert actual == pytest.approx(recorded, rel=1e-4, abs=0)
    err = predict_inputs(run_cli, test.inputs)
    assert ("Gain, halve" in err, "--plugin" in err, "safe_mode" in err) == (True, True, False)
    Path("mine.py").write_text(PLUGIN.replace("return x * 0.5", "return x * 0.6"))
    assert "must be unchanged" in predict_inputs(run_cli, test.inputs, "--plugin", "mine.py")


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("lambda", "replace the lambda with a def"),
        ("forgetful", "get_config must return all"),
        ("unsavable", "no config here"),
        ("local", "Local is defined inside a function"),
    ],
)
def test_unloadable_model_keeps_its_scores_and_is_not_exported(run_cli, layer, cause):
    assert list(archsweep.run(create_study(model=layer), "o").trials["status"]) == ["ok"]
    status, _, err = run_cli(*EXPORT)
    assert (status, cause in err, Path("m.keras").exists()) == (2, True, False), err


def test_stored_keras_file_is_checked_unless_it_is_from_format_1(run_cli):
    archsweep.run(create_study(model="plain"), "o")
    assert run_cli(*EXPORT)[::2] == (0, "")
    query_store("UPDATE trials SET record = json_set(record, '$.mse', 1.01 * (record ->> 'mse'))")
    status, _, err = run_cli(*EXPORT)
    assert (status, "but the trial recorded" in err) == (2, True)
    for statement in "DROP TABLE exports", "DROP TABLE test_splits", "PRAGMA user_version = 1":
        query_store(statement)
    status, _, err = run_cli(*EXPORT)
    assert (status, "was not checked" in err) == (0, True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"activation": "tanh"}, "has changed since the run"), ({"hidden": [3]}, "now has")],
)
def test_edited_installed_builder_fails_export(run_cli, write_study, monkeypatch, changes, cause):
    archsweep.run(write_study(), "o")
    build = Dense.build
    monkeypatch.setattr(Dense, "build", lambda self, shapes: build(self.replace(**changes), shapes))
    status, _, err = run_cli(*EXPORT)
    assert (status, cause in err, Path("m.keras").exists()) == (2, True, False), err


@pytest.mark.parametrize("engine", ["auto", "keras"])
def test_evicted_trial_is_retrained_by_the_recorded_engine(run_cli, write_study, engine):
    study = write_study("hidden = [4]\ndropout = 0.5", f'engine = "{engine}"', "seeds = 1")
    (recorded,) = archsweep.run(study, "o").trials["mse"]
    query_store("DELETE FROM models")
    query_store("UPDATE plan SET recipe = json_remove(recipe, '$.training[1].engine')")
    assert run_cli(*EXPORT)[0] == 0
    test = get_splits(study).by_name["test"]
    predicted = keras.saving.load_model("m.keras")(test.inputs.astype("f4"))
    assert metrics.mean_squared_error(test.targets, predicted) == pytest.approx(recorded, abs=1e-6)


def test_test_split_is_stored_once_and_only_if_it_cannot_be_drawn(write_study):
    query = "SELECT count(*) FROM test_splits WHERE key NOT IN (SELECT targets FROM predictions)"
    archsweep.run(write_study(), "o")
    assert query_store(query) == [(0,)]
    for hidden in [[2], [3]], [[4]]:
        models = [{"name": "dense", "grid": {"hidden": hidden}}]
        archsweep.run(create_study() | {"models": models, "seeds": 2}, "o")
    assert query_store(query) == [(2,)]


def test_native_trial_on_a_table_does_not_import_keras():
    Path("d.csv").write_text("x,y\n" + "".join(f"{i % 7 / 3},{i / 7}\n" for i in range(50)))
    code = """
import sys
from archsweep.engine.selection import load_engine
from archsweep.execution.runner import load_plan
task = {"name": "table", "path": "d.csv", "target": "y", "kind": "real"}
trial = load_plan({"tasks": [task], "models": ["dense"]}, {}).trials[0]
result = next(load_engine(trial).train([trial]))
print(bool(result.model and result.export.data), "keras" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "True",
        "False",
    ]


def test_saving_restores_the_weights_of_a_shared_model():
    study = create_study(model="plain")
    (trial,) = load_plan(study, {}).trials
    model = trial.model.value.build(trial.shapes)
    expected = model.get_weights()
    save_model(trial, [weight + 1 for weight in expected], get_splits(study), model)
    np.testing.assert_equal(model.get_weights(), expected)
