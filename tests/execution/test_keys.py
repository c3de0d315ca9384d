"""A key changes with each edit that can change a result, and with no harmless one."""

import datetime
import importlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import Future

import keras
import numpy as np
import pandas as pd
import pytest

import archsweep
from archsweep.core.trial_result import EngineName
from archsweep.engine.selection import select_engine
from archsweep.execution import pools, probing, worker
from archsweep.execution.plan_loading import load_plan
from archsweep.planning.plugins import Plugin
from archsweep.utils import environment, libraries

PLUGIN = """
import dataclasses, enum, functools, os, re, sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import helper
import lib.sim
from archsweep import Examples, Shapes, Task

HERE = Path(__file__).parent
TEXT_PATH = os.path.join(os.path.dirname(__file__), "offset.txt")
FRAME = pd.read_csv(HERE / "frame.csv")
OPTIONS = SimpleNamespace(gain=1.25)
NAMES = {"alpha", "beta", "gamma"}
PATTERN = re.compile("a+")

class Mode(enum.Enum):
    FAST = 1.5

@dataclasses.dataclass
class Noise:
    level: float = 0.125
    def apply(self, x):
        return x + self.level

add_noise = Noise(0.375).apply
multiply = functools.partial(np.multiply, 1.75)

def scale_by(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(x):
            return function(x) * factor
        return wrapper
    return decorate

@scale_by(2.5)
def transform(x):
    return x

@functools.cache
def get_shift():
    return 0.625

class Base(Task):
    width: int = 2
    def shapes(self):
        return Shapes("real", self.width)

class Data(Base):
    def draw(self, rng, count):
        import lazy_data
        x = rng.normal(size=(count, self.width))
        y = multiply(add_noise(transform(x[:, :1]))) * OPTIONS.gain + FRAME["a"].sum()
        y = y + float(Path(TEXT_PATH).read_text()) + helper.get_value() + lib.sim.simulate()
        y = y + lazy_data.SHIFT + len(NAMES) + len(PATTERN.pattern) + Mode.FAST.value + get_shift()
        return Examples(x, y + float(os.environ.get("KEY_TEST_SHIFT", 0)))

    def baselines(self, examples):
        from lazy_rule import GUESS
        return {"guess": examples.targets * 0 + GUESS}

def net(shapes, units=3):
    import keras
    from lazy_layers import Scale

    dense = keras.layers.Dense(units, "tanh", kernel_regularizer=keras.regularizers.L2(0.01))
    double = keras.layers.Lambda(lambda x: x * 2.25)
    layers = dense, Scale(), keras.layers.Dropout(0.1), double, keras.layers.Dense(1)
    model = keras.Sequential([keras.Input(shapes.input_shape), *layers])
    dense.bias.assign(np.full(units, np.loadtxt(HERE / "bias.txt")))
    return model

def loss(y_true, y_pred):
    from lazy_loss import POWER
    return (y_true - y_pred) ** POWER

def mae_metric(y_true, y_pred):
    return abs(y_true - y_pred) * float((HERE / "unit.txt").read_text())

def optimizer(learning_rate):
    import keras
    return keras.optimizers.SGD(learning_rate, momentum=0.9)
"""
FILES = {
    "mine.py": PLUGIN,
    "helper.py": "def get_value(): return 1\n",
    "lib/sim.py": "def simulate(): return 1\n",
    "lazy_data.py": "SHIFT = 1\n",
    "lazy_rule.py": "GUESS = 1\n",
    "lazy_loss.py": "POWER = 2\n",
    "lazy_layers.py": "import keras\nclass Scale(keras.Layer):\n"
    "    def call(self, x): return keras.ops.minimum(x, 100)\n",
    "frame.csv": "a,b\n1,x\n",
    "offset.txt": "1",
    "bias.txt": "1",
    "unit.txt": "1",
    "study.toml": """
tasks = [{ name = "mine.py:Data", samples = 40 }]
models = [{ name = "mine.py:net" }]
[training]
epochs = 1
loss = "mine.py:loss"
optimizer = "mine.py:optimizer"
metrics = [{ name = "mine.py:mae_metric", direction = "minimize" }]
""",
}
EDITS = {
    "global DataFrame": ("frame.csv", "1", "2"),
    "text column of a DataFrame": ("frame.csv", "x", "y"),
    "file read in draw": ("offset.txt", "1", "2"),
    "namespace": ("mine.py", "gain=1.25", "gain=1.26"),
    "set": ("mine.py", '"gamma"', '"delta"'),
    "regular expression": ("mine.py", '"a+"', '"b+"'),
    "enum": ("mine.py", "FAST = 1.5", "FAST = 1.6"),
    "dataclass default": ("mine.py", "0.125", "0.126"),
    "bound method's instance": ("mine.py", "0.375", "0.376"),
    "bound method's code": ("mine.py", "x + self.level", "x - self.level"),
    "partial": ("mine.py", "1.75", "1.76"),
    "library function": ("mine.py", "np.multiply", "np.add"),
    "decorator's argument": ("mine.py", "scale_by(2.5)", "scale_by(2.6)"),
    "decorator's code": ("mine.py", "* factor", "+ factor"),
    "cached function": ("mine.py", "0.625", "0.626"),
    "inherited default": ("mine.py", "width: int = 2", "width: int = 3"),
    "sibling module": ("helper.py", "1", "2"),
    "module of a namespace package": ("lib/sim.py", "1", "2"),
    "module imported in draw": ("lazy_data.py", "1", "2"),
    "module imported in baselines": ("lazy_rule.py", "1", "2"),
    "builder's default": ("mine.py", "units=3", "units=4"),
    "activation": ("mine.py", '"tanh"', '"relu"'),
    "regularizer": ("mine.py", "L2(0.01)", "L2(0.02)"),
    "dropout rate": ("mine.py", "Dropout(0.1)", "Dropout(0.2)"),
    "lambda": ("mine.py", "2.25", "2.26"),
    "pretrained weights": ("bias.txt", "1", "2"),
    "branch that the probe batch misses": ("lazy_layers.py", "100", "200"),
    "loss": ("mine.py", "** POWER", "** POWER / 2"),
    "module imported in the loss": ("lazy_loss.py", "2", "4"),
    "file read in a metric": ("unit.txt", "1", "2"),
    "optimizer": ("mine.py", "0.9", "0.8"),
    "task setting": ("study.toml", "samples = 40", "samples = 40, split = [0.5, 0.25, 0.25]"),
}
HARMLESS_EDITS = {
    "comment": ("mine.py", "class Mode", "# A comment.\n\nclass Mode"),
    "docstring": ("mine.py", "def loss(y_true, y_pred):", 'def loss(y_true, y_pred):\n    "Text."'),
    "layout": ("mine.py", "(y_true - y_pred) **", "(\n y_true\n - y_pred\n) **"),
    "sibling function": ("mine.py", "def net(", "def normal(): return 1\n\ndef net("),
    "comment in a sibling module": ("helper.py", "def", "# A comment.\ndef"),
    "comment in a module imported in build": ("lazy_layers.py", "class", "# A comment.\nclass"),
    "added seed": ("study.toml", "tasks", "seeds = 2\ntasks"),
    "added model": ("study.toml", ':net" }', ':net" }, { name = "dense" }'),
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "study.toml"


@pytest.fixture(scope="module")
def original(tmp_path_factory, plan_keys):
    """Return the path of the unedited study, and the key of its trial."""
    study = write_files(tmp_path_factory.mktemp("original"), FILES)
    return study, plan_keys(study)[0]


@pytest.mark.parametrize("name", EDITS | HARMLESS_EDITS)
def test_key_changes_with_relevant_edits_only(original, plan_keys, name):
    (study, key), (file, old, new) = original, (EDITS | HARMLESS_EDITS)[name]
    assert FILES[file].count(old) == 1
    write_files(study.parent, FILES | {file: FILES[file].replace(old, new)})
    assert (plan_keys(study)[0] != key) == (name in EDITS)


def test_key_depends_on_environment_variable_of_draw(original, plan_keys, monkeypatch):
    study = write_files(original[0].parent, FILES)
    assert plan_keys(study) == [original[1]]
    monkeypatch.setenv("KEY_TEST_SHIFT", "1")
    assert plan_keys(study) != [original[1]]


def test_other_process_and_directory_find_stored_trial(trained_keys, tmp_path):
    study = write_files(tmp_path / "first", FILES)
    trials = archsweep.run(study, study.parent / "results").trials
    assert list(trials["status"]) == ["ok"], trials["reason"][0]
    shutil.move(study.parent, tmp_path / "second")
    command = [sys.executable, "-m", "archsweep", "run", "study.toml", "--dry-run"]
    variables = os.environ | {"PYTHONHASHSEED": "7"}
    output = subprocess.check_output(command, cwd=tmp_path / "second", env=variables, text=True)
    assert "0 of 1 trials to train" in output


TASK = """
import datetime
from pathlib import Path
import numpy as np
import noise
from archsweep import Examples, Shapes, Task

class Data(Task):
    path: Path | None = None
    day: datetime.date | None = None
    longest: int = 4
    def shapes(self):
        return Shapes("real", 1, self.longest)
    def sized(self, shortest, longest):
        return self.replace(longest=longest)
    def draw(self, rng, count):
        x = rng.normal(size=(count, self.longest, 1))
        return Examples(x, x[:, 0] + noise.draw(rng, count, self.longest))
"""


def write_task(directory, expression, **settings):
    """Write a task whose noise is `expression`, and return a study of it."""
    noise = f"import os, numpy as np\ndef draw(rng, count, length): return {expression}\n"
    write_files(directory, {"task.py": TASK, "noise.py": noise})
    task = {"name": f"{directory / 'task.py'}:Data", "samples": 60, **settings}
    return {"tasks": [task], "models": [{"name": "gru", "units": 4}], "training": {"epochs": 2}}


def test_edit_in_live_process_takes_effect(trained_keys, tmp_path):
    results = [
        archsweep.run(
            write_task(tmp_path, f"{scale} * rng.normal(size=(count, 1))"), tmp_path / "o"
        )
        for scale in (10, 99, 99)
    ]
    assert len(trained_keys) == 2
    for scores in ([one.trials["mse"][0] for one in results], [one.baselines for one in results]):
        assert str(scores[0]) != str(scores[1]) == str(scores[2])


def test_task_with_other_randomness_fails(trained_keys, tmp_path):
    trials = archsweep.run(write_task(tmp_path, "np.random.default_rng().normal()")).trials
    assert "no randomness but `rng`" in trials["reason"][0]


def test_module_that_user_imported_stays_loaded(tmp_path, monkeypatch):
    study = write_task(tmp_path, "1.0")
    load_plan({"tasks": ["cycle"], "models": ["gru"]}, {})  # unloads the modules of other tests
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("noise")
    try:
        key = load_plan(study, {}).trials[0].key
        assert load_plan(write_task(tmp_path, "22.0"), {}).trials[0].key == key
        assert sys.modules["noise"] is module
    finally:
        del sys.modules["noise"]


def test_key_covers_examples_of_curriculum(tmp_path, monkeypatch, plan_keys):
    study = write_task(tmp_path, "float(os.environ['KEY_TEST_SHIFT']) * (length == 2)")
    keys = []
    for shift in "12":
        monkeypatch.setenv("KEY_TEST_SHIFT", shift)
        keys.append(plan_keys(study) + plan_keys(study | {"training": {"curriculum": [2]}}))
    assert [a == b for a, b in zip(*keys, strict=True)] == [True, False]


@pytest.mark.parametrize(
    "grid",
    [{"path": ["v1/d.txt", "v2/d.txt"]}, {"day": [datetime.date(2020, 1, n) for n in (1, 2)]}],
)
def test_two_paths_or_dates_are_two_tasks(tmp_path, grid):
    plan = load_plan(write_task(tmp_path, "0", grid=grid), {})
    assert len({trial.key for trial in plan.trials}) == len(plan.tasks) == 2


def test_table_counts_by_content_and_fold_count(tmp_path, plan_keys):
    def compute_keys(name, row_count=30, **settings):
        frame = pd.DataFrame({"x": np.arange(row_count) / 7, "y": np.arange(row_count) % 2})
        frame.to_csv(tmp_path / name, index=False)
        task = {"name": "table", "path": tmp_path / name, "target": "y", **settings}
        return set(plan_keys({"tasks": [task], "models": ["dense"]}))

    assert compute_keys("a.csv") == compute_keys("b.csv")
    assert not compute_keys("a.csv") & compute_keys("a.csv", 31)
    assert not compute_keys("a.csv") & compute_keys("a.csv", split=[0.7, 0.15, 0.15])


@pytest.mark.parametrize(
    ("package", "expected"),
    [
        ("keras", [False, True, True]),
        (environment.get_backend(), [False, True, True]),
        ("llvmlite", [True, False, True]),
        ("numpy", [True, True, True]),
        ("archsweep", [True, True, True]),
    ],
)
def test_upgrade_invalidates_only_trials_that_use_it(plan_trials, monkeypatch, package, expected):
    def compute_keys():
        trainings = {}, {"engine": "keras"}, {"metrics": ["auc"]}
        return [plan_trials("cycle", "gru", **training)[0].key for training in trainings]

    before, get_version = compute_keys(), environment.get_version
    monkeypatch.setattr(
        environment, "get_version", lambda name: "99" if name == package else get_version(name)
    )
    assert [a != b for a, b in zip(before, compute_keys(), strict=True)] == expected


def test_device_is_in_key_of_keras_engine_only(plan_trials, monkeypatch):
    keys = []
    for device in "cpu", "gpu":
        monkeypatch.setattr("archsweep.execution.plan_loading.detect_device", lambda _, d=device: d)
        keys.append([plan_trials("cycle", "gru", engine=one)[0].key for one in ("auto", "keras")])
    assert [a == b for a, b in zip(*keys, strict=True)] == [True, False]


def test_source_digest_follows_content(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for value in 1, 1, 2:
        write_files(tmp_path, {"hashed/__init__.py": "", "hashed/core/a.py": f"A = {value}"})
        digests.append(libraries.compute_source_digest("hashed", ("core",)))
    assert digests[0] == digests[1] != digests[2]


def test_installed_plugin_counts_by_source_of_its_package(tmp_path, monkeypatch):
    root = tmp_path / "site-packages"
    write_files(root, {"vendor/__init__.py": "def net(shapes):\n    from vendor import layers"})
    monkeypatch.syspath_prepend(root)
    function, keys = importlib.import_module("vendor").net, []
    for units in 1, 1, 2:
        write_files(root, {"vendor/layers.py": f"UNITS = {units}"})
        keys.append(Plugin("net", function, is_installed=True).create_component({}, root).key)
    del sys.modules["vendor"]
    assert keys[0] == keys[1] != keys[2]


def test_stored_built_in_study_calls_no_worker(run_cli, write_study, monkeypatch):
    run_cli("run", write_study(), "--out", "o")
    monkeypatch.setattr(worker, "run_call", lambda *_: pytest.fail("a worker was called"))
    assert run_cli("run", write_study(), "--out", "o")[0] == 0
    assert "4 stored" in run_cli("run", write_study(), "--out", "o", "--dry-run")[1]


ADDITION = {"name": "addition", "bits": 2, "samples": 40}


def build_linear(shapes, compiled=False):
    layers = keras.layers.Flatten(), keras.layers.Dense(shapes.output_size)
    model = keras.Sequential([keras.Input(shapes.input_shape), *layers])
    if compiled:
        model.compile(optimizer=keras.optimizers.SGD(0.5))
    return model


@pytest.mark.parametrize("compiled", [False, True])
def test_explicit_default_matters_for_compiled_model_only(plan_keys, compiled):
    study = {"tasks": [ADDITION], "models": [{"name": build_linear, "compiled": compiled}]}
    assert plan_keys(study) != plan_keys(study | {"training": {"learning_rate": 0.002}})
    assert (plan_keys(study) != plan_keys(study | {"training": {"epochs": 20}})) == compiled


@pytest.mark.parametrize(("death_count", "error"), [(2, ""), (3, "its worker died 3 times: lost")])
def test_builder_is_probed_once_and_retried_after_death(trained_keys, death_count, error):
    training = {"grid": {"learning_rate": [0.1, 0.2]}}
    study = {"seeds": 2, "tasks": [ADDITION], "models": [build_linear], "training": training}
    plan, pool, calls = load_plan(study, {}), pools.create_pool(""), []
    submit = pool.submit

    def submit_or_fail(worker_id, call):
        calls.append(call)
        if len(calls) > death_count:
            return submit(worker_id, call)
        (future := Future()).set_exception(RuntimeError("lost"))
        return future

    pool.submit = submit_or_fail
    trials = probing.Prober(plan.import_scope).complete_keys(plan.trials, pool)
    assert (len(calls), [trial.probe_error for trial in trials]) == (3, [error] * 4)
    assert len({trial.key for trial in trials}) == 4


def test_file_that_changes_after_probe_fails_trial_and_program(trained_keys, tmp_path):
    study, program_keys = write_files(tmp_path, FILES), set()
    for limit in "100", "200":
        write_files(tmp_path, {"lazy_layers.py": FILES["lazy_layers.py"].replace("100", limit)})
        plan = load_plan(study, {})
        trials = probing.Prober(plan.import_scope).complete_keys(plan.trials, pools.create_pool(""))
        program_keys.add(select_engine(trials[0]).program_key)
    assert len(program_keys) == 2
    (tmp_path / "bias.txt").write_text("2")
    assert "bias.txt changed during the run" in worker.train_trials(trials)[0].reason


def test_plugins_of_two_directories_get_their_own_modules(tmp_path):
    for name in "ab":
        files = {
            "sizes.py": f"NAME = {name!r}",
            "net.py": "import sizes\nnet = lambda _: sizes.NAME",
        }
        write_files(tmp_path / name, files)
    models = [{"name": f"{tmp_path / name / 'net.py'}:net", "label": name} for name in "ab"]
    trials = load_plan({"tasks": [ADDITION], "models": models}, {}).trials
    assert [trial.model.value.build(None) for trial in trials] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "value", "default"),
    [
        ("dtype_policy", "mixed_float16", "float32"),
        ("floatx", "float64", "float32"),
        ("image_data_format", "channels_first", "channels_last"),
    ],
)
def test_global_keras_setting_of_parent_is_rejected(plan_trials, name, value, default):
    set_value = getattr(keras.config, f"set_{name}")
    set_value(value)
    try:
        assert plan_trials(ADDITION, "dense")
        with pytest.raises(archsweep.InputError, match=f"set_{name} inside the builder"):
            plan_trials(ADDITION, build_linear)
    finally:
        set_value(default)


def test_fast_paths_need_start_and_padding_safe_settings(plan_trials):
    from archsweep_models.dense import Dense

    class WithoutStart(Dense):
        chain, template = Dense.chain, Dense.template

    selection = select_engine(plan_trials(ADDITION, WithoutStart)[0])
    assert (selection.engine, selection.template) == (EngineName.KERAS, None)
    for settings, has_template in ({"momentum": 0.9}, True), ({"clipnorm": 1.0}, False):
        (trial,) = plan_trials(ADDITION, "dense", optimizer="sgd", optimizer_settings=settings)
        assert (select_engine(trial).template is not None) == has_template
