"""Time archsweep or a peer script end to end, on all cores."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import loky
import numpy as np
import pandas as pd
import psutil

from archsweep.core.settings import JsonObject
from archsweep.core.trial import Trial
from archsweep.core.trial_result import TrialStatus
from archsweep.data.splits import Splits
from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import load_study
from archsweep.utils import environment

PEERS_DIRECTORY = Path(__file__).parent / "peers"
CORE_COUNT = loky.cpu_count()
PLUGIN_MODEL_DEPTH = 2  # the hidden layers of peers/plugin_model.py


@dataclass
class Timing:
    """One timed study. The field names are keys of reports/speed.json."""

    seconds: float
    """The wall time of the command, extrapolated if only a part of the study was run."""
    measured: float
    """The wall time before extrapolation."""
    training: dict[str, float] = field(default_factory=dict)
    """By group: the seconds of one trial's training and validation, without compilation."""
    losses: dict[str, float] = field(default_factory=dict)
    """By group: the mean test loss of the trials that ran for all their epochs."""
    worker_bytes: int = 0
    """The peak resident memory of one worker."""
    operations: float = 0
    """The FLOPs of training and validation."""
    rounds: list[float] = field(default_factory=list)
    """The `seconds` of each round, of which this timing is the median."""


class CommandUsage(NamedTuple):
    """The wall time of a command, and the peak resident memory of one of its workers."""

    seconds: float
    worker_bytes: int


def select_median(timings: Sequence[Timing]) -> Timing:
    """Return the median of `timings` by `seconds`, with `rounds` set."""
    median = sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
    return replace(median, rounds=[timing.seconds for timing in timings])


def describe_machine(*packages: str) -> dict[str, str | int]:
    """Return the description of the environment, with the versions of `packages` added."""
    machine = environment.describe_environment(environment.get_backend(), CORE_COUNT)
    return machine | {package: environment.get_version(package) for package in packages}


def time_command(*arguments: object, backend: str | None = None) -> CommandUsage:
    """Run archsweep with `arguments` on the Keras `backend`, and return its resource usage."""
    start_time, peak_bytes = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, "-m", "archsweep", *map(str, arguments)],
        env=os.environ | {"KERAS_BACKEND": backend or environment.get_backend()},
        stdout=subprocess.DEVNULL,
    )
    while True:
        with suppress(subprocess.TimeoutExpired):
            exit_status = process.wait(0.5)
            break
        with suppress(psutil.Error):
            for worker in psutil.Process(process.pid).children():
                peak_bytes = max(peak_bytes, worker.memory_info().rss)
    if exit_status:
        raise RuntimeError(f"archsweep exited with status {exit_status}; arguments: {arguments}")
    return CommandUsage(time.perf_counter() - start_time, peak_bytes)


def time_archsweep(
    study_path: Path, output_directory: Path, *options: object, backend: str | None = None
) -> Timing:
    """Time `archsweep run` on `study_path` into `output_directory`, with `options` on `backend`."""
    usage = time_command("run", study_path, "--out", output_directory, *options, backend=backend)
    results = pd.read_csv(output_directory / "results.csv")
    if (results["status"] != TrialStatus.OK).any():
        raise RuntimeError(f"some trials' status is not 'ok': {set(results['reason'].dropna())}")

    trials = create_plan(load_study(study_path)).trials
    group_names = {one.labels.configuration: _get_group(_describe_trial(one)) for one in trials}
    groups = results.groupby(results["configuration"].map(group_names))
    train_count, val_count, _ = (
        fraction * trials[0].example_count for fraction in trials[0].task.value.split
    )
    forward_flops = (results.get("flops", 2 * results["parameters"]) * results["epochs"]).sum()
    return Timing(
        seconds=usage.seconds,
        measured=usage.seconds,
        training=groups["train_seconds"].mean().to_dict(),
        losses=groups["loss"].mean().to_dict(),
        worker_bytes=usage.worker_bytes,
        # The backward pass costs twice the forward pass.
        operations=float(forward_flops * (3 * train_count + val_count)),
    )


def time_peer(
    study_path: Path,
    directory: Path,
    script: str,
    fraction: float = 1.0,
    epochs: int | Mapping[str, int] | None = None,
    process_count: int = CORE_COUNT,
    **options: object,
) -> Timing:
    """Time a peer on a part of a study, and extrapolate to all of it.

    Args:
        study_path: The study file.
        directory: The directory for the job and data files.
        script: The name of a module in peers/.
        fraction: The fraction of each group's trials to run, but at least one for each process.
        epochs: The count of epochs to run, for all groups or by group. None: all epochs.
        process_count: The count of single-threaded processes.
        **options: Further entries of the script's job.
    """
    trials = create_plan(load_study(study_path)).trials
    for trial in {trial.seed: trial for trial in trials}.values():
        _write_splits(trial, directory)
    groups = defaultdict(list)
    for description in map(_describe_trial, trials):
        group = _get_group(description)
        timed_epochs = epochs.get(group) if isinstance(epochs, Mapping) else epochs
        groups[group].append(description | {"timed_epochs": timed_epochs or description["epochs"]})
    sample = _sample_trials(groups.values(), fraction, process_count)

    variables = _create_peer_environment(str(options.get("backend", "tensorflow")))
    start_time, processes = time.perf_counter(), []
    for index in range(process_count):
        job = {"data_directory": str(directory), "trials": sample[index::process_count], **options}
        job_path = directory / f"job-{index}.json"
        job_path.write_text(json.dumps(job))
        command = [sys.executable, PEERS_DIRECTORY / f"{script}.py", job_path]
        processes.append(subprocess.Popen(command, env=variables, stdout=subprocess.PIPE))
    records = []
    for process in processes:
        records += json.loads(process.communicate()[0].splitlines()[-1])
    measured_seconds = time.perf_counter() - start_time
    trial_counts = {group: len(descriptions) for group, descriptions in groups.items()}
    return _extrapolate_timing(measured_seconds, records, trial_counts, process_count)


def measure_sgemm_peak() -> float:
    """Return one core's float32 FLOP/s on a large matmul, with the kernel that BLAS selects."""
    code = (
        "import numpy, timeit; a, b = numpy.ones((2, 2048, 2048), 'float32');"
        "print(2 * 2048**3 / min(timeit.repeat(lambda: a @ b, number=1, repeat=8)))"
    )
    variables = {name: text for name, text in os.environ.items() if not name.startswith("OPENBLAS")}
    variables |= environment.SINGLE_THREAD_VARIABLES
    return float(subprocess.check_output([sys.executable, "-c", code], env=variables))


def _describe_trial(trial: Trial) -> JsonObject:
    """Return `trial` in the JSON form that the peer scripts read."""
    builder, training = trial.model.value, trial.training.value
    description: JsonObject = {"model": trial.model.name, "seed": trial.seed}
    for name in ("layers", "units", "hidden"):
        if hasattr(builder, name):
            description[name] = getattr(builder, name)
    for name in ("learning_rate", "batch_size", "epochs"):
        description[name] = getattr(training, name)
    return description


def _get_group(description: JsonObject) -> str:
    """Trials of one depth take about equally long, so a sample of them is representative."""
    if "hidden" in description:
        return f"depth {len(description['hidden'])}"
    return f"depth {description.get('layers', PLUGIN_MODEL_DEPTH)}"


def _sample_trials(
    groups: Iterable[list[JsonObject]], fraction: float, min_count: int
) -> list[JsonObject]:
    sample, rng = [], np.random.default_rng(0)
    for descriptions in groups:
        count = max(min_count, round(fraction * len(descriptions)))
        indices = sorted(rng.permutation(len(descriptions))[:count])
        sample += [descriptions[index] for index in indices]
    return sample


def _create_peer_environment(backend: str) -> dict[str, str]:
    thread_variables = dict(environment.SINGLE_THREAD_VARIABLES)
    thread_variables.pop("GLIBC_TUNABLES", None)
    backend_variables = {"KERAS_BACKEND": backend, "JAX_DEFAULT_MATMUL_PRECISION": "float32"}
    return os.environ | environment.QUIET_VARIABLES | thread_variables | backend_variables


def _extrapolate_timing(
    measured_seconds: float,
    all_records: list[JsonObject],
    trial_counts: Mapping[str, int],
    process_count: int,
) -> Timing:
    """Add the omitted trials and epochs to `measured_seconds`. Per-process costs count once."""
    records_by_group = defaultdict(list)
    for record in all_records:
        records_by_group[_get_group(record["trial"])].append(record)

    timing = Timing(measured_seconds, measured_seconds)
    for group, records in records_by_group.items():
        model_counts = [record["trial"].get("model_count", 1) for record in records]
        epoch_count = records[0]["trial"]["epochs"]
        epoch_seconds = sum(fmean(record["epoch_seconds"]) for record in records)
        overhead_seconds = sum(record["overhead_seconds"] for record in records)
        timing.training[group] = epoch_seconds * epoch_count / sum(model_counts)

        trial_seconds = overhead_seconds / sum(model_counts) + timing.training[group]
        timed_seconds = overhead_seconds + sum(sum(record["epoch_seconds"]) for record in records)
        timing.seconds += (trial_counts[group] * trial_seconds - timed_seconds) / process_count
        if len(records[0]["epoch_seconds"]) == epoch_count:
            timing.losses[group] = fmean([record["test_loss"] for record in records], model_counts)
    return timing


def _write_splits(trial: Trial, directory: Path) -> None:
    arrays = {}
    for split, examples in Splits(trial.task, trial.seed, 0).by_name.items():
        inputs = examples.inputs.astype("float32")
        if examples.lengths is None:
            inputs, lengths = inputs.reshape(len(inputs), -1), np.zeros(len(inputs))
        else:
            lengths = examples.step_counts
        arrays[f"{split}_inputs"] = inputs
        arrays[f"{split}_targets"] = examples.targets.astype("float32")
        arrays[f"{split}_lengths"] = lengths
    np.savez(directory / f"{trial.seed}.npz", **arrays)
