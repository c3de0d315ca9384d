"""A GPU compared with its machine's cores: pytest bench/test_gpu.py --archsweep-profile=speed

It needs the `peers` extra, and a backend and a PyTorch that use an NVIDIA GPU. It writes
reports/speed-gpu.md.
"""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
from cases import HEADLINE_CASES, format_cycle_study
from measurement import describe_machine, time_archsweep, time_peer
from speed_report import format_table, write_markdown

pytestmark = [
    pytest.mark.archsweep(profile="speed"),
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU"),
]

METHOD_TEXT = """\
Each row is one whole command with start-up and compiling, timed once, in float32 without TF32. \
PyTorch runs one epoch of some trials, and the rest is scaled from those. The memory is the most \
that all of a command's processes held on the GPU."""

GRU_CASE, DENSE_CASE = HEADLINE_CASES[:2]
NATIVE_RUN = {"archsweep's native engine, on the cores": ()}


def create_gpu_run(worker_count, cohort_size):
    """Return {row label: command-line options}."""
    label = f"archsweep on the GPU, `--workers {worker_count}`, `cohort = {cohort_size}`"
    return {label: ("--workers", worker_count, "--set", f"training.cohort={cohort_size}")}


def create_cudnn_run(process_count):
    """Return {row label: keyword arguments of `time_peer`}."""
    label = f"PyTorch with cuDNN on the GPU, {process_count} at a time"
    options = {"script": "torch_loop", "device": "cuda", "fraction": 0, "epochs": 1}
    return {label: options | {"process_count": process_count}}


CASES = {
    "gru": (
        GRU_CASE.description,
        GRU_CASE.study_toml,
        NATIVE_RUN | create_gpu_run(3, 4) | create_gpu_run(12, 1),
        create_cudnn_run(1) | create_cudnn_run(4),
    ),
    "seeds": (
        "3 GRU layers of 64; 128 seeds; 10 epochs",
        format_cycle_study('name = "gru", layers = 3', seed_count=128, epochs=10),
        NATIVE_RUN | create_gpu_run(2, 64),
        create_cudnn_run(4),
    ),
    "wide": (
        "2 GRU layers of 512, batch 256; 4 seeds; 10 epochs",
        format_cycle_study(
            'name = "gru", layers = 2, units = 512', seed_count=4, epochs=10, batch_size=256
        ),
        create_gpu_run(1, 4),
        create_cudnn_run(1),
    ),
    "dense": (
        DENSE_CASE.description,
        DENSE_CASE.study_toml,
        NATIVE_RUN | create_gpu_run(8, 216),
        {"JAX vmap of each depth, on the GPU": {"script": "jax_vmap", "process_count": 1}},
    ),
}


def create_query_command(field, *options):
    output_format = "--format=csv,noheader,nounits"
    return ["nvidia-smi", "--id=0", f"--query-gpu={field}", output_format, *options]


@contextmanager
def sample_gpu_memory():
    """Yield a list that, after the block, holds the GPU's used MiB at intervals of 200 ms."""
    samples = []
    command = create_query_command("memory.used", "--loop-ms=200")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield samples
        finally:
            process.terminate()
        samples += map(int, process.stdout.read().split())


@pytest.fixture(scope="module")
def report_sections(output_directory):
    """Yield a list of Markdown sections for the tests to extend, then write speed-gpu.md."""
    sections = [
        "# Speed on a GPU",
        "Written by `pytest bench/test_gpu.py --archsweep-profile=speed`.",
        METHOD_TEXT,
    ]
    yield sections
    machine = describe_machine("llvmlite", "torch")
    machine["GPU"] = subprocess.check_output(create_query_command("name"), text=True).strip()
    output_directory.mkdir(parents=True, exist_ok=True)
    write_markdown(output_directory / "speed-gpu.md", sections, machine)


@pytest.mark.parametrize(
    ("description", "study_toml", "archsweep_runs", "peer_runs"), CASES.values(), ids=CASES
)
def test_gpu_speed(
    description, study_toml, archsweep_runs, peer_runs, report_sections, benchmark, tmp_path
):
    study_path = tmp_path / "study.toml"
    study_path.write_text(study_toml)

    def measure_runs():
        results = {}
        for index, label in enumerate(archsweep_runs | peer_runs):
            with sample_gpu_memory() as used_mebibytes:
                if label in peer_runs:
                    timing = time_peer(study_path, tmp_path, **peer_runs[label])
                else:
                    options = archsweep_runs[label]
                    timing = time_archsweep(study_path, tmp_path / str(index), *options)
            results[label] = timing, max(used_mebibytes, default=0) * 2**20 / 1e9
        return results

    results = benchmark.pedantic(measure_runs)
    rows = [
        [
            label,
            *(f"{value:.1f}" for value in (timing.measured, timing.seconds, peak_gigabytes)),
            ", ".join(f"{timing.losses[group]:.3f}" for group in sorted(timing.losses, key=len)),
        ]
        for label, (timing, peak_gigabytes) in results.items()
    ]
    header = ["Side", "Timed (s)", "In all (s)", "GPU memory (GB)", "Test loss by depth"]
    report_sections += [f"## {description}", format_table(header, rows)]
    expected, *other_losses = (timing.losses for timing, _ in results.values())
    for losses in other_losses:
        assert losses == pytest.approx({group: expected[group] for group in losses}, rel=0.25)
