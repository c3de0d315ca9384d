"""A user's own code, from files and from Python."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Literal

import keras
import numpy as np
import pandas as pd
import pytest

import archsweep
from archsweep.core.settings import Settings, validate_settings
from archsweep.execution.worker import create_call
from archsweep.planning.plugins import find_plugin
from archsweep.utils.state_digest import compute_state_digest

CODE = """
import numpy as np
from archsweep import Examples, Shapes, Task

SHIFT = 0.0

class Sign(Task):
    def shapes(self):
        return Shapes("label", features=2)

    def draw(self, rng, count):
        inputs = rng.normal(size=(count, 2))
        return Examples(inputs, (inputs[:, 0] > SHIFT).astype(int))

def net(shapes, units=4):
    import keras
    from sibling import ACTIVATION

    if units == 13:
        raise RuntimeError("unsupported width")
    hidden = keras.layers.Dense(units, ACTIVATION)
    return keras.Sequential([hidden, keras.layers.Dense(1, "sigmoid")])

def brier(y_true, y_pred):
    return (y_true - y_pred) ** 2

def momentum_sgd(learning_rate):
    import keras

    return keras.optimizers.SGD(learning_rate, momentum=0.9)
"""
STUDY = """
tasks = [{ name = "mine.py:Sign", samples = 400 }]
models = [{ name = "mine.py:net", grid.units = [4, 13] }, { name = "dense" }]
[training]
epochs = 5
learning_rate = 0.1
positive_weight = 1
"""


@pytest.fixture
def directory(tmp_path):
    (directory := tmp_path / "elsewhere").mkdir()
    (directory / "mine.py").write_text(CODE)
    (directory / "sibling.py").write_text("ACTIVATION = 'tanh'")
    (directory / "study.toml").write_text(STUDY)
    return directory


def test_user_task_model_loss_metric_and_optimizer_are_used(
    run_cli, directory, tmp_path, trained_keys
):
    settings = "loss = 'mine.py:brier'\noptimizer = 'mine.py:momentum_sgd'\n"
    settings += "metrics = ['mine.py:brier', 'auc']"
    (directory / "study.toml").write_text(f"rank_by = 'auc'{STUDY}{settings}")
    status, _, err = run_cli("run", directory / "study.toml", "--out", "o")
    assert (status, "unsupported width (in net, line 20)" in err) == (1, True), err
    trials = pd.read_csv(tmp_path / "o" / "results.csv")
    assert list(trials["status"]) == ["ok", "failed", "ok"]
    ok = trials.drop(1)
    assert ok[["accuracy", "auc"]].min(axis=None) > 0.9
    for column in "brier", "loss":
        assert list(ok[column]) == pytest.approx(list(ok["mse"]), rel=1e-4)
    assert "Test auc" in (tmp_path / "o" / "leaderboard.md").read_text()
    trained_keys.clear()
    run_cli("run", directory / "study.toml", "--out", "o")
    assert trained_keys == [trials["trial"][1]]  # only the failure is retried


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("mine.py", "SHIFT = 0.0", "SHIFT = 0.5", [True, True, True]),
        ("mine.py", '"sigmoid"', "None", [True, True, False]),
        ("sibling.py", "tanh", "relu", [True, False, False]),  # the failed trial has no result
        ("mine.py", "momentum=0.9", "momentum=0.5", [False, False, False]),
        ("mine.py", "class Sign", "# A comment.\n\nclass Sign", [False, False, False]),
    ],
)
def test_edit_invalidates_only_dependent_trials(plan_keys, directory, file, old, new, changed):
    before = plan_keys(directory / "study.toml")
    (directory / file).write_text((directory / file).read_text().replace(old, new))
    after = plan_keys(directory / "study.toml")
    assert [a != b for a, b in zip(before, after, strict=True)] == changed


def compute_source_digest(source):
    exec(source, scope := {"__name__": "__main__"})
    return compute_state_digest(scope["model"])


@pytest.mark.parametrize(
    "body", ["{}", "{}000", "{}.5", "x[:{}]", "x[:, {}:]", "x[..., ::{}]", "x.a{}", "x in (0, {})"]
)
def test_code_without_source_file_has_distinct_digests(body):
    first, repeated, second = (
        compute_source_digest(f"def model(x): return {body.format(n)}") for n in (1, 1, 2)
    )
    assert first == repeated != second


@pytest.mark.parametrize("lines", [1, 300])
def test_digest_is_independent_of_line_numbers(lines):
    source = "def model(x):\n    class Inner:\n        units: int = 3\n    return Inner(7.5)"
    assert compute_source_digest("\n" * lines + source) == compute_source_digest(source)
    assert compute_source_digest(source.replace("3", "4")) != compute_source_digest(source)


def test_annotations_may_name_unimported_modules():
    exec("def model(shapes: Shapes, units: int = 3) -> keras.Model: return units", scope := {})
    plugin = find_plugin("models", scope["model"], Path())
    function, _ = pickle.loads(create_call(plugin.definition).payload)
    assert function(None) == 3
    assert plugin.setting_names == ["units"]
    assert (
        plugin.create_component({"units": 4}, Path()).key != plugin.create_component({}, Path()).key
    )


TYPED = """
from dataclasses import dataclass
from typing import Literal
from archsweep import Builder

type Activation = Literal["relu", "tanh"]
type Tree = int | list[Tree]
type Pair[T] = tuple[T, T]
type Built = keras.Model

@dataclass
class Box[T]:
    model: keras.Model

def first[T](pair: Pair[T], tree: Tree = 0) -> Built:
    return pair[0]

class Net(Builder):
    activation: Activation = "relu"

    def build(self, shapes) -> keras.Model:
        return first([Box(self.replace(activation="Tanh")).model.activation])
"""


def test_code_with_lazy_types_unpickles_without_its_file(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    call = create_call(find_plugin("models", "typed.py:Net", tmp_path).definition().build)
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[0](None), end='')"
    assert subprocess.check_output([sys.executable, "-c", worker], input=call.payload) == b"tanh"


def test_loss_and_metric_instances_reach_worker_with_their_arguments():
    class ScaledError(keras.metrics.Mean):
        def __init__(self, factor=1):
            super().__init__()
            self.factor = factor

        def update_state(self, y_true, y_pred):
            super().update_state(self.factor * abs(y_true - y_pred))

    instances = keras.losses.Huber(3), ScaledError(5), keras.metrics.TopKCategoricalAccuracy(1)
    arguments = np.array([[4, 0]], "float32"), np.array([[0, 2]], "float32")
    _, copies = pickle.loads(create_call(print, *instances).payload)
    assert [float(copy(*arguments)) for copy in copies] == [(7.5 + 2) / 2, 15, 0]


def test_setting_with_type_alias_is_coerced():
    type Mode = Literal["fast", "slow"]
    type Widths = tuple[int, ...]

    class Aliased(Settings):
        mode: Mode | None = None
        widths: Widths = ()

    settings = validate_settings(Aliased, {"mode": "Fast", "widths": 3})
    assert (settings.mode, settings.widths) == ("fast", (3,))


def test_modified_store_cannot_make_export_run_code(run_cli, write_study, tmp_path):
    import sqlite3

    run_cli("run", write_study(), "--out", "o")
    (tmp_path / "payload.py").write_text("open('executed', 'w')")
    with sqlite3.connect(tmp_path / "o" / "study.db") as db:
        db.execute("UPDATE models SET content = ?", (pickle.dumps([1]),))
    assert "the stored model is damaged" in run_cli("export", "o", "--out", "m.keras")[2]
    with db:
        db.execute("""UPDATE plan SET recipe = replace(recipe, '"dense"', '"payload.py:x"')""")
    db.close()
    assert run_cli("export", "o", "--out", "m.keras")[0] == 2
    assert not (tmp_path / "executed").exists()


def test_wrong_plugin_type_is_named_in_error():
    class Incomplete(archsweep.Task):
        def shapes(self):
            return archsweep.Shapes("label", 1)

    with pytest.raises(archsweep.InputError, match="Incomplete must define draw"):
        archsweep.run({"tasks": [Incomplete], "models": ["dense"]})
    with pytest.raises(archsweep.InputError, match=r"expected a subclass of archsweep\.Builder"):
        archsweep.run({"tasks": ["cycle"], "models": [3]})
