"""archsweep compared with its peers: pytest bench --archsweep-profile=speed

It needs the `peers` extra and an otherwise idle machine. Each test replaces only its entry of
reports/speed.json, from which reports/speed.md is written, so `-k` measures a subset again.
A missed target speedup is a row of the report, not a test failure; unequal losses are a failure.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict

import pandas as pd
import pytest
from cases import ALL_CASES, DENSE_GRID, format_addition_study
from llvmlite import binding
from measurement import (
    CORE_COUNT,
    describe_machine,
    measure_sgemm_peak,
    select_median,
    time_archsweep,
    time_command,
    time_peer,
)
from speed_report import write_report

from archsweep.planning.study_file import list_built_in_studies

pytestmark = pytest.mark.archsweep(profile="speed")

KERAS_ENGINE = "--set", "training.engine=keras"


@pytest.fixture(scope="module")
def measurements(output_directory):
    """Yield the content of speed.json for the tests to update, then write it and the report."""
    path = output_directory / "speed.json"
    content = json.loads(path.read_text()) if path.exists() else {}
    machine = describe_machine("llvmlite", "jax", "torch", "optuna")
    machine["generation"] = binding.get_host_cpu_name()
    if content.get("machine") != machine:  # a report must not mix the timings of two machines
        content = {"machine": machine, "cases": {}, "commands": {}}
    content["sgemm"] = max(content.get("sgemm", 0), measure_sgemm_peak())
    yield content
    output_directory.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n")
    write_report(content, output_directory)


def write_study(directory, study_toml):
    path = directory / "study.toml"
    path.write_text(study_toml)
    return path


def time_python(code):
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start_time


def time_best_of_three(*arguments):
    return min(time_command(*arguments).seconds for _ in range(3))


@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: case.name)
def test_speed_against_peers(case, measurements, benchmark, tmp_path):
    study_path = write_study(tmp_path, case.study_toml)
    archsweep_rounds, peer_rounds = [], {peer.name: [] for peer in case.peers}

    def time_peer_round():
        for peer in case.peers:
            timing = time_peer(study_path, tmp_path, peer.script, **peer.options)
            peer_rounds[peer.name].append(timing)

    def time_archsweep_round():
        run_directory = tmp_path / f"round-{len(archsweep_rounds)}"
        archsweep_rounds.append(time_archsweep(study_path, run_directory))

    benchmark.pedantic(time_archsweep_round, setup=time_peer_round, rounds=case.round_count)
    archsweep_timings = {"default": select_median(archsweep_rounds)}
    for backend in case.backends:
        archsweep_timings[backend] = time_archsweep(
            study_path, tmp_path / backend, *KERAS_ENGINE, backend=backend
        )
    peer_timings = {name: select_median(rounds) for name, rounds in peer_rounds.items()}
    measurements["cases"][case.name] = benchmark.extra_info["timings"] = {
        "ours": {name: asdict(timing) for name, timing in archsweep_timings.items()},
        "peers": {name: asdict(timing) for name, timing in peer_timings.items()},
    }
    # The tolerance is wide: a peer has other initial weights, and often trains only a few models.
    for timing in peer_timings.values():
        for group, loss in timing.losses.items():
            assert loss == pytest.approx(archsweep_timings["default"].losses[group], rel=0.25)


def test_command_durations(measurements, benchmark, tmp_path):
    def time_study(study_toml, directory_name, *options):
        study_path = write_study(tmp_path, study_toml)
        return time_command("run", study_path, "--out", tmp_path / directory_name, *options)

    grid_study = format_addition_study(DENSE_GRID, epochs=2)
    small_usage = time_study(grid_study, "small")
    large_usage = time_study(grid_study, "large", "--seeds", 10)
    long_study = format_addition_study(
        "{ depths = [3], widths = [12, 20, 32] }",
        epochs=200,
        training_settings=", grid.learning_rate = [0.01, 0.02, 0.03]",
    )
    stopped_usage = time_study(long_study, "stopped", *KERAS_ENGINE, "--set", "training.patience=3")
    stopped_epochs = pd.read_csv(tmp_path / "stopped" / "results.csv")["epochs"]
    measurements["commands"] = {
        "--help": time_best_of_three("--help"),
        "list": benchmark.pedantic(time_best_of_three, ("list",)),
        "dry run": time_best_of_three(
            "run", "arithmetic-grid", "--dry-run", "--out", tmp_path / "dry-run"
        ),
        "stored run": time_study(grid_study, "large", "--seeds", 10).seconds,
        "million examples": time_python(
            "from archsweep_tasks.permutations.cycle import Cycle; Cycle(samples=10**6).dataset()"
        ),
        "report": time_command("report", tmp_path / "large", "--out", tmp_path / "report").seconds,
        "tiny study": time_study(format_addition_study("[[8]]", epochs=2), "tiny").seconds,
        "import keras": time_python("import keras"),
        "small": small_usage,
        "large": large_usage,
        "early stopping": [
            stopped_usage.seconds,
            time_study(long_study, "full", *KERAS_ENGINE).seconds,
            stopped_epochs.mean() / 200,
        ],
    }


@pytest.mark.parametrize("study", sorted(list_built_in_studies()))
def test_built_in(study, measurements, benchmark, tmp_path):
    times_before = os.times()
    usage = benchmark.pedantic(time_command, ("run", study, "--out", tmp_path / study))
    times_after = os.times()
    cpu_seconds = times_after.children_user - times_before.children_user
    cpu_seconds += times_after.children_system - times_before.children_system
    trials = pd.read_csv(tmp_path / study / "results.csv")
    measurements.setdefault("studies", {})[study] = {
        "trials": len(trials),
        "seconds": usage.seconds,
        "longest": (trials["train_seconds"] + trials["compile_seconds"]).max(),
        "idle": CORE_COUNT * usage.seconds - cpu_seconds,
        "worker_bytes": usage.worker_bytes,
    }


def test_halving(measurements, benchmark, reports_directory, tmp_path):
    """Record the rank, in the full grid of the same seed, of the model that halving selects."""
    grid_trials = pd.read_csv(reports_directory / "arithmetic-grid" / "results.csv")
    grid_trials = grid_trials.query("task == 'addition'")
    study_toml = format_addition_study(DENSE_GRID) + "\nsearch.halving = [2, 5]"
    study_path = write_study(tmp_path, study_toml)

    def measure_seed(seed):
        run_directory = tmp_path / str(seed)
        usage = time_command("run", study_path, "--out", run_directory, "--set", f"seeds=[{seed}]")
        trials = pd.read_csv(run_directory / "results.csv")
        seed_grid = grid_trials[grid_trials["seed"] == seed]
        best_hidden = trials[trials["status"] == "ok"].sort_values("val_mse")["hidden"].iloc[0]
        ranks = seed_grid.set_index("hidden")["val_mse"].rank(method="min")
        # A promoted trial restarts from epoch 0 at each rung, so every rung counts in full.
        epoch_count = sum(rung * (trials["epochs"] >= rung).sum() for rung in (2, 5, 20))
        return {
            "rank": int(ranks[best_hidden]),
            "share": epoch_count / seed_grid["epochs"].sum(),
            "seconds": usage.seconds,
        }

    measurements["halving"] = benchmark.pedantic(lambda: [measure_seed(seed) for seed in range(5)])
