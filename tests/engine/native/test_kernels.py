import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from archsweep.engine.native.jit.compiler import CallList, kernel
from archsweep.engine.native.jit.values import (
    CPU_FEATURES,
    LANES,
    load_vector,
    loop_range,
    store_vector,
)
from archsweep.engine.native.kernels import functions
from archsweep.engine.native.kernels.matmul import matmul
from archsweep.engine.native.kernels.matrices import (
    Matrix,
    compute_row_stride,
    pad_to_lanes,
    sum_rows,
    transpose,
)

SENTINEL = 7.0


def run_call(call):
    CallList([call]).run(np.zeros((1, 1), np.int64))


def allocate_matrix(values):
    """Return a matrix of `values`, and its buffer. No kernel may write the buffer's last row."""
    rows, columns = values.shape
    row_stride = compute_row_stride(columns)
    buffer = np.zeros((rows + 1, row_stride), "float32")
    buffer[:rows, :columns], buffer[rows] = values, SENTINEL
    return Matrix(buffer.ctypes.data, columns, row_stride), buffer


@given(st.integers(0, 40), st.integers(0, 300), st.integers(1, 140), st.booleans())
def test_matmul_matches_numpy(rows, inner_size, columns, is_transposed):
    rng = np.random.default_rng(0)
    shapes = (rows, inner_size), (inner_size, columns), (rows, columns)
    left_values, right_values, addend = (rng.normal(size=shape) for shape in shapes)
    left, _left_buffer = allocate_matrix(left_values.T if is_transposed else left_values)
    right, _right_buffer = allocate_matrix(right_values)
    output, actual = allocate_matrix(addend)
    if is_transposed:
        left = left.view_transposed()
    run_call(matmul(output, output, left, right, rows, inner_size, 0))
    expected = addend + left_values @ right_values
    np.testing.assert_allclose(actual[:rows, :columns], expected, atol=2e-4)
    assert (actual[rows] == SENTINEL).all()
    assert not actual[:rows, columns:].any()


@given(st.integers(1, 20), st.integers(1, 200), st.integers(1, 70))
def test_matmul_fuses_the_forward_and_backward_pass_of_relu(rows, inner_size, columns):
    rng = np.random.default_rng(0)
    left_values = rng.normal(size=(rows, inner_size))
    right_values = rng.normal(size=(inner_size, columns))
    linear_result = 1 + left_values @ right_values
    left, _left_buffer = allocate_matrix(left_values)
    right, _right_buffer = allocate_matrix(right_values)
    output, activations = allocate_matrix(np.ones((rows, columns)))
    gradient, gradient_values = allocate_matrix(np.ones((rows, columns)))
    run_call(matmul(output, output, left, right, rows, inner_size, output.address))
    expected = np.maximum(linear_result, 0)
    np.testing.assert_allclose(activations[:rows, :columns], expected, atol=2e-4)
    activations[:rows] *= rng.random(activations[:rows].shape) < 0.5
    run_call(matmul(gradient, gradient, left, right, rows, inner_size, output.address))
    expected = linear_result * (activations[:rows, :columns] > 0)
    np.testing.assert_allclose(gradient_values[:rows, :columns], expected, atol=2e-4)


@given(st.integers(1, 140), st.integers(1, 140))
def test_transpose_and_sum_rows_match_numpy(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns)).astype("float32")
    source, _source_buffer = allocate_matrix(values)
    output, transposed = allocate_matrix(np.ones((pad_to_lanes(columns), rows)))
    run_call(transpose(output, source))
    np.testing.assert_array_equal(transposed[:columns, :rows], values.T)
    assert (transposed[-1] == SENTINEL).all()
    assert not transposed[:-1, rows:].any()
    output, sums = allocate_matrix(np.ones((1, columns)))
    run_call(sum_rows(output, source, rows))
    np.testing.assert_allclose(sums[0, :columns], values.sum(axis=0), atol=1e-4)


@kernel
def apply_in_place(function, address, count):
    for index in loop_range(count, LANES):
        store_vector(address, index, function(load_vector(address, index)))


@pytest.mark.parametrize(
    ("name", "reference", "low", "high"),
    [
        ("exp", np.exp, -80, 80),
        ("expm1", np.expm1, -100, 1),
        ("log1p", np.log1p, 0, 1),
        ("ln", np.log, 1, 5000),
        ("tanh", np.tanh, -20, 20),
        ("sigmoid", special.expit, -80, 200),
    ],
)
def test_function_has_float32_precision_and_propagates_nan(name, reference, low, high):
    values = np.concatenate([np.linspace(low, high, 4095), np.geomspace(1e-20, 1, 4096), [np.nan]])
    values = values.clip(low, high).astype("float32")
    expected = reference(values.astype(float))
    run_call(apply_in_place(getattr(functions, name), values.ctypes.data, len(values)))
    np.testing.assert_allclose(values, expected, rtol=5e-7)


def test_denormal_mode_is_restored_after_a_call():
    values = np.ones(LANES, "float32")
    run_call(apply_in_place(functions.tanh, values.ctypes.data, LANES))
    assert np.float32(1e-38) * np.float32(0.01) > 0


# Its arguments are the prefixes of the CPU features to disable.
TRAINING_SCRIPT = """
import sys
from llvmlite import binding
features = binding.get_host_cpu_features()
if prefixes := tuple(sys.argv[1:]):
    features.update({name: False for name in features if name.startswith(prefixes)})
    binding.get_host_cpu_features, binding.get_host_cpu_name = lambda: features, lambda: "x86-64"
from archsweep.execution.worker import train_trials
from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import load_study
task = {"name": "reverse_string", "max_length": 4, "samples": 100}
models = [{"name": "lstm", "layers": 2, "units": 21}, {"name": "dense", "hidden": [70, 5]}]
study = load_study({"tasks": [task], "models": models, "training": {"epochs": 2}})
for result in train_trials(create_plan(study).trials):
    print(*result.curve.ravel(), result.scores["loss"])
assert "keras" not in sys.modules
"""


def train_without_cpu_features(prefixes):
    output = subprocess.check_output([sys.executable, "-c", TRAINING_SCRIPT, *prefixes])
    return np.loadtxt(output.splitlines())


@pytest.mark.skipif(not CPU_FEATURES.get("avx"), reason="it emulates an older x86 CPU")
def test_losses_are_independent_of_vector_width_and_keras_is_not_imported():
    feature_sets = [["avx", "fma", "f16c", "vaes", "vpclmul", "xop", "evex", "sha512", "sm"]]
    if LANES > 8:
        feature_sets.append(["avx512", "avx10", "evex"])
    expected = train_without_cpu_features([])
    assert expected.shape == (2, 5)
    for prefixes in feature_sets:
        np.testing.assert_allclose(train_without_cpu_features(prefixes), expected, rtol=1e-4)
