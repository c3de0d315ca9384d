import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archsweep.data.splits import Splits
from archsweep.planning.grid import Grid
from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import list_built_in_studies, load_study

small_lists = st.lists(st.integers(1, 3), min_size=1, max_size=3, unique=True)


@given(small_lists, small_lists, small_lists)
def test_grid_is_product_of_its_axes(depths, widths, values):
    axes = {"hidden": {"depths": depths, "widths": widths}, "x": values}
    grid = Grid.parse({"grid": axes, "y": 0}, ["hidden", "x", "y"])
    nets = [list(net) for depth in depths for net in itertools.product(widths, repeat=depth)]
    expected = [{"hidden": net, "x": x, "y": 0} for net in nets for x in values]
    assert [grid.get_point(index) for index in range(grid.count_points())] == expected


@pytest.mark.parametrize("name", list_built_in_studies())
def test_built_in_study_has_trials(name):
    study = load_study(name)
    assert (study.name, bool(create_plan(study).trials)) == (name, True)


def test_duplicate_trials_are_planned_once(plan_trials):
    trials = plan_trials("cycle", {"name": "GRU", "grid": {"layers": [1, 1, 2]}}, {"name": "gru"})
    assert [trial.labels.architecture for trial in trials] == ["gru(layers=1)", "gru(layers=2)"]


def test_numpy_values_give_same_keys_as_python_values(plan_trials):
    from_numpy = plan_trials(
        "cycle", {"name": "gru", "grid": {"units": np.array([8])}}, seeds=np.int64(2)
    )
    from_python = plan_trials("cycle", {"name": "gru", "units": 8}, seeds=[0, 1])
    assert [trial.key for trial in from_numpy] == [trial.key for trial in from_python]


@pytest.mark.parametrize(("engine", "uses_backend"), [("keras", True), ("auto", False)])
def test_trial_key_depends_on_backend_if_used(plan_trials, monkeypatch, engine, uses_backend):
    before = plan_trials("cycle", "gru", engine=engine)[0].key
    monkeypatch.setattr(
        "archsweep.utils.environment.describe_libraries", lambda _: "another backend"
    )
    assert (plan_trials("cycle", "gru", engine=engine)[0].key != before) == uses_backend


def test_overrides_replace_axes_and_entry_training(write_study):
    changes = {"models.dense.hidden": [5], "training.epochs": 7, "tasks.addition.bits": 6}
    (trial,) = create_plan(
        load_study(write_study("grid.hidden = [4, 8]\ntraining.epochs = 9", top=""), changes)
    ).trials
    assert (trial.model.value.hidden, trial.epochs, trial.shapes.length) == ((5,), 7, 6)


def test_search_samples_grid_too_large_to_enumerate(write_study):
    search = "[search]\nsample = 30\nmax_parameters = 5000\nexclude = [{ learning_rate = 0.1 }]"
    grid = "grid.hidden = { depths = [12], widths = [12, 16, 20, 24, 28, 32] }"
    trials = create_plan(
        load_study(write_study(grid, f"grid.learning_rate = [0.1, 0.2]\n{search}", top=""))
    ).trials
    assert len({trial.key for trial in trials}) == 30
    assert max(trial.model.value.parameters(trial.shapes) for trial in trials) <= 5000
    assert {trial.labels.axes["learning_rate"] for trial in trials} == {0.2}


def test_folds_test_each_example_once_without_training_on_it(plan_trials):
    tested = []
    for trial in plan_trials({"name": "addition", "samples": 23, "folds": 4, "bits": 40}, "dense"):
        splits = Splits(trial.task, trial.seed, trial.fold).by_name
        rows = {name: {row.tobytes() for row in splits[name].inputs} for name in splits}
        assert len(set.union(*rows.values())) == sum(map(len, rows.values())) == 23
        tested += rows["test"]
    assert len(set(tested)) == len(tested) == 23


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"training": "learning_rte = 0.1"}, "'learning_rte'. Did you mean 'learning_rate'?"),
        ({"training": "batch_size = [1, 2]"}, "write grid.batch_size"),
        ({"model": "hidden = [[1], [2]]"}, "write grid.hidden"),
        ({"training": "learning_rate = -1"}, "learning_rate = -1"),
        ({"training": "learning_rate = nan"}, "learning_rate"),
        ({"training": "learning_rate = 0,1"}, "line 12"),
        ({"training": "patience = true"}, "patience"),
        ({"training": "optimizer = 'adma'"}, "Did you mean 'adam'?"),
        ({"training": "loss = 'nothing.py:f'"}, "nothing.py"),
        ({"training": "grid.batch_size = []"}, "grid.batch_size"),
        ({"training": "grid.epochs = [1]"}, "epochs is given twice"),
        ({"training": "curriculum = [2]"}, "any_length=False"),
        ({"training": "[[models]]\nname = 'grue'"}, "Did you mean 'gru'?"),
        ({"training": "[report]\nreference = 'none'"}, "report.reference"),
        ({"model": "grid.hidden = {depths = [12], widths = [1, 2, 3, 4, 5, 6]}"}, "4,353,564,672"),
        ({"model": "hidden = [1000000, 1000000]"}, "GB of memory"),
        ({"model": "hidden = [3000, 3000]", "training": "cohort = 4096"}, "4,096 trials"),
        ({"model": f"hidden = {'[' * 5000}{']' * 5000}"}, "nested too deeply"),
        ({"task": "split = [0.5, 0.3, 0.3]"}, "split"),
        ({"task": "split = [0.998, 0.001, 0.001]"}, "none for the val split"),
        ({"task": "test_samples = 100000000\ntest_lengths = [9]"}, "limit of 20,000,000"),
        ({"top": "seeds = 0"}, "seeds"),
        ({"top": "seeds = 1000000000000"}, "limit of 200,000"),
        ({"top": "rank_by = 'f2'"}, "rank_by"),
        ({"top": "sedes = 2"}, "Did you mean 'seeds'?"),
    ],
)
def test_invalid_setting_exits_2_and_names_cause(run_cli, write_study, tmp_path, parts, message):
    status, out, err = run_cli("run", write_study(**parts), "--out", "out")
    assert (status, out) == (2, "")
    assert message in err
    assert "study.toml" in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_study_file_with_windows_encoding_gives_same_keys(write_study, encoding):
    path = write_study(top="# café\nSeeds = 2", training="Optimizer = 'ADAM'\nschedule = 'Cosine'")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    keys = [trial.key for trial in create_plan(load_study(path)).trials]
    assert keys == [
        trial.key
        for trial in create_plan(load_study(write_study(training="schedule = 'cosine'"))).trials
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_planning_imports_no_heavy_library_and_respects_rlimit(write_study):
    study = str(write_study("hidden = [15000, 15000]"))
    code = f"""if True:
        import resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2)
        from pathlib import Path
        from archsweep import InputError
        from archsweep.cli import app, list, run
        from archsweep.execution.runner import load_plan
        list.format_listing(), run.preview_study(load_plan("quick", {{}}), Path("none"))
        try:
            load_plan({study!r}, {{}})
        except InputError as error:
            print(error, {{"keras", "tensorflow", "pandas", "scipy"}} & set(sys.modules))
    """
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert out.endswith("limit of 4.0 GB here set()\n")
