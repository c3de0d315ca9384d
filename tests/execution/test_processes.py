"""Real workers, real signals and a real Dask scheduler on loopback."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from archsweep import InputError
from archsweep.core.trial_result import TrialResult
from archsweep.execution.jobs import execute_jobs
from archsweep.execution.plan_loading import load_plan
from archsweep.execution.pools import create_pool
from archsweep.execution.probing import Prober
from archsweep.execution.scheduler import JobQueue
from archsweep.storage.store import open_store

SCORE_COLUMNS = ["trial", "status", "accuracy", "f1", "mse", "val_mse", "epochs"]
STUDY = """
seeds = 8
tasks = [{ name = "addition", samples = 2000 }]
models = [
    { name = "dense", grid.hidden = { depths = [1], widths = [4, 8, 12, 16, 20] } },
    { name = "dense", hidden = [24], training = { engine = "keras", epochs = 30 } },
]
training = { epochs = 120, grid.learning_rate = [0.001, 0.003, 0.01, 0.03] }
"""
CRASHING_MODEL = """
import os, pathlib, traceback, keras

def net(shapes, deaths, caller="train_trials"):
    log = pathlib.Path({log!r} + caller + str(deaths))
    is_called = caller in [frame.name for frame in traceback.extract_stack()]
    if is_called and (log.stat().st_size if log.exists() else 0) < deaths:
        with log.open("a") as file:
            file.write("x")
        os._exit(9)
    print("stray output")
    layers = keras.layers.Flatten(), keras.layers.Dense(shapes.output_size)
    return keras.Sequential([keras.Input(shapes.input_shape), *layers])
"""


def start_run(directory, out, *options):
    command = [sys.executable, "-m", "archsweep", "run", "study.toml", "--out", out, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=directory, text=True, start_new_session=True, **pipes)


def read_stored_keys(out):
    with suppress(InputError), open_store(out) as store:
        return set(store.get_statuses())
    return set()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def list_session_processes(run):
    """Return the live processes of the session that `run` led."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == run.pid and process.status() != "zombie":
                processes.append(process)
    return processes


def read_scores(out):
    return pd.read_csv(out / "results.csv")[SCORE_COLUMNS]


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    (directory / "study.toml").write_text(STUDY)
    start_time = time.monotonic()
    _, err = (run := start_run(directory, "reference_run", "--workers", "1")).communicate()
    assert run.returncode == 0
    other_lines = [
        line for line in err.splitlines() if "trials" not in line and "Leaderboard" not in line
    ]
    assert not other_lines
    return directory, read_scores(directory / "reference_run"), time.monotonic() - start_time


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_run_with_partial_leaderboard(reference_run, signal_number):
    directory, out = reference_run[0], f"stopped-{signal_number}"
    run = start_run(directory, out, "--seeds", "100")
    wait_until(lambda: read_stored_keys(directory / out))
    (os.killpg if signal_number == signal.SIGINT else os.kill)(
        run.pid, signal_number
    )  # a terminal signals them all
    _, err = run.communicate(timeout=60)
    assert (run.returncode, "To resume" in err, "Traceback" in err) == (130, True, False)
    assert 0 < len(read_scores(directory / out)) < 2400
    wait_until(lambda: not list_session_processes(run))


@pytest.mark.slow
def test_twenty_kills_lose_and_duplicate_no_trial(reference_run):
    directory, expected, seconds = reference_run
    rng, finished = random.Random(0), 0
    for _ in range(20):
        out = directory / f"killed-{finished}"
        before, run = read_stored_keys(out), start_run(directory, out)
        with suppress(subprocess.TimeoutExpired):
            run.wait(rng.uniform(0, seconds * 0.8))
        run.kill()
        run.communicate()
        wait_until(lambda run=run: not list_session_processes(run))
        assert run.returncode in (0, -signal.SIGKILL)
        assert read_stored_keys(out) >= before
        if run.returncode == 0:
            pd.testing.assert_frame_equal(read_scores(out), expected, check_exact=True)
            finished += 1
    start_run(directory, out := directory / f"killed-{finished}").communicate()
    pd.testing.assert_frame_equal(read_scores(out), expected, check_exact=True)


@pytest.mark.slow
def test_trial_is_retried_after_worker_death_until_attempt_limit(tmp_path):
    (tmp_path / "fatal.py").write_text(CRASHING_MODEL.format(log=str(tmp_path / "deaths")))
    (tmp_path / "study.toml").write_text(
        'tasks = [{ name = "addition", samples = 100 }]\n'
        '[[models]]\nname = "fatal.py:net"\ngrid.deaths = [1, 99]\n'
        'grid.caller = ["probe_model", "train_trials"]'
    )
    out, err = (run := start_run(tmp_path, "o")).communicate()
    assert (run.returncode, "worker died 3 times" in err, "stray output" in out) == (1, True, False)
    trials = pd.read_csv(tmp_path / "o" / "results.csv").sort_values("deaths")
    assert list(trials["status"]) == ["ok", "ok", "failed", "failed"]


@pytest.mark.slow
def test_cluster_gives_local_scores_despite_killed_worker(reference_run, tmp_path):
    from distributed import Client, LocalCluster

    directory, expected, _ = reference_run
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1"]
        command += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--memory-limit=0"]
        workers = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
        try:
            with Client(address) as client:
                client.wait_for_workers(2, timeout=60)
            run = start_run(directory, "cluster", "--cluster", address)
            wait_until(lambda: read_stored_keys(directory / "cluster"))
            workers[0].kill()
            assert len(read_stored_keys(directory / "cluster")) < len(expected)
            _, err = run.communicate(timeout=120)
            assert run.returncode == 0, err
            pd.testing.assert_frame_equal(
                read_scores(directory / "cluster"), expected, check_exact=True
            )

            # The user's code and data travel with the jobs.
            (directory / "own.py").write_text(CRASHING_MODEL.format(log=str(tmp_path / "deaths")))
            pd.DataFrame({"x": [n * n % 83 / 7 for n in range(40)], "y": [0, 1] * 20}).to_csv(
                directory / "own.csv", index=False
            )
            task = {"name": "table", "path": directory / "own.csv", "target": "y", "folds": 3}
            model = {"name": f"{directory / 'own.py'}:net", "deaths": 0}
            plan = load_plan({"tasks": [task], "models": [model]}, {})
            for name in "own.py", "own.csv":
                (directory / name).unlink()
            with create_pool(plan.backend, cluster=address) as pool:
                trials = Prober(plan.import_scope).complete_keys(plan.trials, pool)
                jobs = execute_jobs(JobQueue(trials, trials[:1]), pool)
                results = [result for finished in jobs for _, result in finished]
            statuses = [one.status for one in results if isinstance(one, TrialResult)]
            assert (trials[0].probe_error, statuses) == ("", ["ok"] * 3)
            assert [one.notes for one in results if not isinstance(one, TrialResult)] == [[]]
        finally:
            for process in workers:
                process.kill()
                process.wait()


def test_worker_count_follows_cpu_affinity():
    code = "import os; os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1]);"
    code += (
        "from archsweep.execution.pools import create_pool; print(create_pool('tensorflow').size)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"


def test_jax_worker_never_imports_tensorflow():
    pytest.importorskip("jax")
    code = """if True:
        import sys
        from archsweep.utils import environment
        environment.load_keras("jax")
        import keras
        keras.utils.set_random_seed(1)
        print("jax" in sys.modules, "tensorflow" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"
