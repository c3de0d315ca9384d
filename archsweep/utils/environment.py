"""The backend, library versions and environment variables that trials run with."""

import gc
import os
import platform
import re
import sys
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

from archsweep.utils.errors import InputError, resolve_name
from archsweep.utils.libraries import compute_own_digest

QUIET_VARIABLES = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "GLOG_minloglevel": "3",
}

SINGLE_THREAD_VARIABLES = {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "PJRT_NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "2",
    # XLA allocates in every step. High thresholds avoid page faults on freed memory. The tcache
    # and fastbins are off: they hold the padding of aligned buffers, which fragments the heap.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=134217728"
    ":glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
}

# Workers share a GPU, so each allocates its memory on demand.
_SHARED_GPU = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

# XLA unrolls short loops before it vectorises, and then leaves them scalar.
_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512"
    " --xla_backend_extra_options=xla_cpu_disable_loop_unrolling=true"
)


def get_backend() -> str:
    """Return the Keras backend that KERAS_BACKEND selects. Raise InputError if it is missing."""
    name = resolve_name(
        os.environ.get("KERAS_BACKEND") or "tensorflow", ("tensorflow", "jax"), "KERAS_BACKEND"
    )
    if find_spec(name) is None:
        raise InputError(
            f"KERAS_BACKEND is {name}, which is not installed. Add the extra [{name}]."
        )
    return name


@cache
def get_version(package: str) -> str:
    """Return the installed version of `package`, or of its CPU-only distribution."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return metadata.version(f"{package}-cpu")


def describe_versions(*packages: str) -> str:
    """Return the versions of archsweep, with a hash of its source, of NumPy and of `packages`."""
    versions = [f"{name} {get_version(name)}" for name in ("numpy", *packages)]
    return ", ".join([f"archsweep {get_version('archsweep')} ({compute_own_digest()})", *versions])


def describe_libraries(backend: str) -> str:
    """Return the versions that a trial of the Keras engine on `backend` depends on."""
    return describe_versions("keras", backend)


def detect_device(backend: str) -> str:
    """Return "gpu" if one is visible to `backend`, else "cpu", without importing `backend`."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or (
        backend == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu"
    )
    files = (file for name in ("nvidia[0-9]*", "dxg", "kfd") for file in Path("/dev").glob(name))
    return "gpu" if not is_hidden and any(files) else "cpu"


def check_keras_configuration() -> None:
    """Raise InputError if this process has changed a global setting of Keras."""
    if (keras := sys.modules.get("keras")) is None:
        return
    config = keras.config
    settings = {
        "floatx": (config.floatx(), "float32"),
        "dtype_policy": (config.dtype_policy().name, "float32"),
        "image_data_format": (config.image_data_format(), "channels_last"),
    }
    for name, (value, default) in settings.items():
        if value != default:
            raise InputError(
                f"Keras' global {name} is {value!r} in this process, but workers use {default!r}. "
                f"Call keras.config.set_{name} inside the builder, and keep {default!r} outside it"
            )


def describe_environment(backend: str, workers: int | str) -> dict[str, str | int]:
    """Return the environment table of a report, for `backend` and the count of `workers`."""
    return {
        "python": platform.python_version(),
        "backend": f"{backend} {get_version(backend)}",
        **{name: get_version(name) for name in ("keras", "numpy", "archsweep")},
        "system": f"{platform.system()} {platform.machine()}",
        "processor": describe_processor(),
        "workers": workers,
    }


def describe_processor() -> str:
    """Return the CPU model with its SIMD level: hypervisors give many generations one name."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", text)), platform.processor())
    units = {"avx512f": " with AVX-512", "avx2": " with AVX2"}
    return name + next((unit for flag, unit in units.items() if flag in text), "")


def get_active_backend() -> str:
    """Return the backend that Keras has loaded, or else the one that it would load."""
    return sys.modules["keras"].backend.backend() if "keras" in sys.modules else get_backend()


def configure_process(backend: str) -> None:
    """Set the environment variables for a quiet, single-threaded import of `backend`."""
    if "keras" in sys.modules:
        return
    os.environ.update(
        QUIET_VARIABLES | SINGLE_THREAD_VARIABLES | _SHARED_GPU | dict(os.environ),
        KERAS_BACKEND=backend,
    )
    flags = [_XLA_FLAGS, os.environ.get("XLA_FLAGS", "")]
    if _XLA_FLAGS in flags[1]:
        return
    # This scheduler keeps a cohort in the CPU cache. XLA aborts on an unknown flag.
    if backend == "tensorflow" and get_version(backend).startswith("2.22."):
        flags.insert(0, "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED")
    os.environ["XLA_FLAGS"] = " ".join(flags).strip()


def load_keras(backend: str) -> None:
    """Import Keras on `backend`, without its optional dependencies."""
    if "keras" in sys.modules:
        return
    configure_process(backend)
    # Keras and TensorFlow import these if they can, for features that the engine does not use.
    optional = {"jax", "tensorflow", "sklearn", "pandas", "matplotlib"} - {backend, *sys.modules}
    sys.modules.update(dict.fromkeys(optional))  # type: ignore[arg-type]
    gc.disable()
    try:
        # The first seeding probes for TensorFlow again, and Keras caches the result.
        import_module("keras").utils.set_random_seed(0)
    finally:
        for name in optional:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
