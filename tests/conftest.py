import os
import sys
from concurrent.futures import Future

import pytest
from hypothesis import settings

from archsweep.execution import worker
from archsweep.execution.plan_loading import load_plan
from archsweep.execution.pools import Pool
from archsweep.execution.probing import Prober
from archsweep.storage.store import Store
from archsweep.utils import environment

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure():
    """Load Keras in this process with the settings of a worker."""
    original_variables = dict(os.environ)
    environment.load_keras(environment.get_backend())
    import keras

    keras.ops.ones(1)  # the backend reads its thread counts on first use
    for name in set(os.environ) - {*original_variables, "XLA_FLAGS", "KERAS_BACKEND"}:
        del os.environ[name]  # so that the tests' subprocesses do not inherit it


@pytest.fixture(scope="session")
def plan_trials():
    """Return a function that plans a study of one task and some models."""

    def plan(task, *models, seeds=1, solo=False, **training):
        study = {"seeds": seeds, "tasks": [task], "models": list(models), "training": training}
        return load_plan(study, {}, solo).trials

    return plan


class InlinePool(Pool):
    """Runs calls in this process, so that tests share Keras and its compiled programs."""

    size = 1

    def __init__(self, *_):
        pass

    def list_workers(self):
        return ["inline"]

    def submit(self, worker_id, call):
        future = Future()
        try:
            future.set_result(worker.run_call(environment.get_backend(), call))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self):
        pass


@pytest.fixture(scope="session")
def plan_keys():
    """Return a function that plans a study, probes it in this process and returns its keys."""

    def plan(study):
        plan = load_plan(study, {})
        trials = Prober(plan.import_scope).complete_keys(plan.trials, InlinePool())
        return [trial.key for trial in trials]

    return plan


@pytest.fixture
def trained_keys(monkeypatch):
    """Train in this process. Return a list that collects the key of each trained trial."""
    monkeypatch.setattr("archsweep.execution.pools.create_pool", InlinePool)
    keys, add_results = [], Store.add_results

    def record_keys(store, results):
        keys.extend(trial.key for trial, _, _ in results)
        add_results(store, results)

    monkeypatch.setattr(Store, "add_results", record_keys)
    return keys


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path, trained_keys):
    """Return a function that runs a command in `tmp_path`, and returns (status, stdout, stderr)."""
    from archsweep.cli.app import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["archsweep", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def write_study(tmp_path):
    """Return a function that writes a study of small dense models."""

    def write(model="grid.hidden = [[4], [8]]", training="", top="seeds = 2", task=""):
        path = tmp_path / "study.toml"
        path.write_text(
            f'{top}\n[[tasks]]\nname = "addition"\nbits = 4\nsamples = 200\n{task}\n'
            f'[[models]]\nname = "dense"\n{model}\n[training]\nepochs = 3\n{training}\n'
        )
        return path

    return write


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Keep pytester from unloading modules, because Keras cannot be imported twice."""
    restore = "_pytest.pytester.SysModulesSnapshot.restore"
    monkeypatch.setattr(restore, lambda self: sys.modules.pop("test_suite", None))
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn benchmarks off
    return pytester
