"""Compilation, gradients, serialization and freezing of the models with custom layers."""

import subprocess
import sys

import keras
import numpy as np
import pytest

from archsweep import Shapes
from archsweep.engine.keras import backend
from archsweep_models.frozen_rnn import FrozenRNN
from archsweep_models.grid_cell import GridCell
from archsweep_models.reflections import Reflections
from archsweep_models.stack_rnn import StackRNN
from archsweep_models.transformer import Transformer

SHAPES = Shapes("bits", 2, 4, per_step=2, indices=2)
MASK = np.arange(4) < np.array([[4], [2]])
INPUTS = [np.array([[[0, 1], [1, 0], [1, 1], [1, 0]]], "float32") * MASK[..., None], MASK]
# A larger step crosses the non-differentiable points of ReLUs; a smaller one amplifies rounding.
STEP_SIZE = 2.5e-4

parametrize_builders = pytest.mark.parametrize(
    "builder",
    [
        Transformer(layers=1, units=4, heads=2, positions="sinusoidal"),
        StackRNN(units=4, stack_width=2),
        Reflections(size=3, per_token=2, powers=3, pooled=0, hidden=(), noise=0.1),
        GridCell(state=2, hidden=()),
    ],
    ids=lambda builder: type(builder).__name__,
)


@parametrize_builders
def test_compiled_gradient_matches_finite_differences(builder):
    keras.utils.set_random_seed(0)
    model = builder.build(SHAPES)

    def compute_loss(weights):
        outputs, _ = model.stateless_call(weights, model.non_trainable_variables, INPUTS)
        return keras.ops.sum(keras.ops.sin(outputs)), ()

    compiled = backend.compiled(lambda weights: backend.gradient(compute_loss, weights))
    initial_weights = [variable.numpy() for variable in model.trainable_variables]
    rng = np.random.default_rng(0)

    def evaluate_with_offset(index, offset):
        weights = list(initial_weights)
        weights[index] = weights[index] + offset
        tensors = [keras.ops.convert_to_tensor(weight, "float32") for weight in weights]
        (loss, _), gradients = compiled(tensors)
        return float(loss), gradients

    _, gradients = evaluate_with_offset(0, 0)
    for index, gradient in enumerate(gradients):
        direction = rng.normal(size=gradient.shape).astype("float32")
        forward_loss, _ = evaluate_with_offset(index, STEP_SIZE * direction)
        backward_loss, _ = evaluate_with_offset(index, -STEP_SIZE * direction)
        expected = (forward_loss - backward_loss) / (2 * STEP_SIZE)
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=0.02, abs=0.01)


@parametrize_builders
def test_saved_model_has_same_outputs_for_any_length(builder, tmp_path):
    model = builder.build(SHAPES)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    expected = np.asarray(model(INPUTS))
    np.testing.assert_allclose(loaded(INPUTS), expected, atol=1e-6)
    unpadded_outputs = loaded([values[1:, :2] for values in INPUTS])
    np.testing.assert_allclose(unpadded_outputs, expected[1:, :4], atol=1e-5)


def test_importing_layers_package_registers_all_custom_layers():
    # A new process, because the builders of other tests have already imported the layers.
    code = "import archsweep_models.layers, keras; print(*keras.saving.get_custom_objects())"
    registered_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    expected = "Attention", "Grid", "Normalise", "Product", "RunningMax", "Sinusoids", "StackLoop"
    assert set(registered_names) >= {f"archsweep>{name}" for name in expected}


@pytest.mark.parametrize(
    ("builder", "expected_count"),
    [
        (FrozenRNN(units=4), 4 + 1),
        (GridCell(frozen=True), 8 + 1),
        (Reflections(frozen=True, powers=4, pooled=0, hidden=()), 4 + 1),
    ],
)
def test_frozen_model_trains_only_readout(builder, expected_count):
    assert builder.packed(SHAPES) is None
    trainable_weights = builder.build(SHAPES).trainable_weights
    assert sum(weight.numpy().size for weight in trainable_weights) == expected_count
