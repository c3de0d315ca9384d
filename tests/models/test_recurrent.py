import keras
import numpy as np
import pytest
from scipy import stats

from archsweep import Examples, Shapes
from archsweep.engine.common.pages import Lanes
from archsweep.engine.keras import backend
from archsweep_models.recurrent import GRU, LSTM, RNN
from archsweep_tasks.permutations.cycle import Cycle


def has_orthonormal_rows(weight):
    return weight.ndim == 2 and np.allclose(weight @ weight.T, np.eye(len(weight)), atol=1e-4)


def compute_outputs_and_gradients(model, inputs, output_mask):
    """Return the outputs, and the gradients of the sum of their sines over `output_mask`."""
    tensors = [keras.ops.convert_to_tensor(values) for values in inputs]

    def compute_loss(weights):
        outputs, _ = model.stateless_call(weights, model.non_trainable_variables, tensors)
        outputs = keras.ops.reshape(outputs, output_mask.shape)
        return keras.ops.sum(keras.ops.sin(outputs) * output_mask.astype("float32")), outputs

    weights = [keras.ops.convert_to_tensor(values) for values in model.get_weights()]
    (_, outputs), gradients = backend.gradient(compute_loss, weights)
    return np.asarray(outputs), [np.asarray(gradient) for gradient in gradients]


@pytest.mark.parametrize(("layers", "expected_count"), [(1, 15_857), (10, 240_497)])
def test_gru_has_published_parameter_count(layers, expected_count):
    builder, shapes = GRU(layers=layers), Cycle().shapes()
    assert builder.build(shapes).count_params() == builder.parameters(shapes) == expected_count


def test_default_initialization_has_pytorch_bounds():
    embedding_kernel, _, *gru_weights, _, _ = GRU().build(Cycle().shapes()).get_weights()
    assert 0.5 < np.abs(embedding_kernel).max() <= 2**-0.5
    assert all(0.12 < np.abs(weight).max() <= 0.125 for weight in gru_weights)


@pytest.mark.parametrize("init", ["torch", "keras"])
@pytest.mark.parametrize("builder_class", [GRU, LSTM, RNN])
def test_start_matches_distributions_of_keras_initializers(builder_class, init):
    builder, shapes = builder_class(layers=2, embedding=64, init=init), Cycle().shapes()
    keras.utils.set_random_seed(0)
    keras_weights = builder.build(shapes).get_weights()
    numpy_weights = builder.start(shapes, np.random.default_rng(0))
    for actual, expected in zip(numpy_weights, keras_weights, strict=True):
        assert actual.shape == expected.shape
        assert stats.ks_2samp(actual.ravel(), expected.ravel()).pvalue > 1e-4
        if set(expected.ravel()) <= {0, 1}:
            np.testing.assert_array_equal(actual, expected)
        elif has_orthonormal_rows(expected):
            np.testing.assert_allclose(actual @ actual.T, np.eye(len(actual)), atol=1e-4)


@pytest.mark.parametrize(
    ("builder", "per_step"),
    [
        (GRU(layers=2, units=5, residual=True), 0),
        (LSTM(layers=2, units=5, embedding=0), 2),
        (RNN(layers=2, units=5, init="keras"), 1),
    ],
)
def test_packed_outputs_and_gradients_match_unpadded_sequences(builder, per_step):
    rng = np.random.default_rng(0)
    shapes = Shapes("bits", features=3, length=5, per_step=per_step)
    lengths = np.array([5, 1, 3, 3, 1, 1, 5, 1])
    step_mask = np.arange(5) < lengths[:, None]
    inputs = rng.normal(size=(8, 5, 3)).astype("float32") * step_mask[..., None]
    max_target_count = max(1, 5 * per_step)
    target_mask = np.arange(max_target_count) < np.maximum(1, lengths * per_step)[:, None]
    examples = Examples(inputs, np.zeros((8, max_target_count), "uint8"), lengths, target_mask)
    lanes = Lanes(examples, shapes, 1, examples)
    batches = lanes.make_batches(np.arange(8), 8, global_mean=True)
    page_count, _, lane_count = batches.inputs[1].shape
    assert page_count == 1
    assert lane_count < 8

    model, packed_model = builder.build(shapes), builder.packed(shapes)
    packed_model.set_weights(model.get_weights())
    packed_outputs, packed_gradients = compute_outputs_and_gradients(
        packed_model, [values[0] for values in batches.inputs], batches.weights[0] > 0
    )
    packed_outputs = lanes.gather(batches, packed_outputs)
    padded_outputs = np.asarray(model([inputs, step_mask])).reshape(8, -1)

    expected_gradients = [np.zeros_like(gradient) for gradient in packed_gradients]
    for length in 1, 3, 5:  # rows of one length need no padding
        rows, target_count = lengths == length, max(1, length * per_step)
        expected_outputs, gradients = compute_outputs_and_gradients(
            model,
            [inputs[rows, :length], step_mask[rows, :length]],
            np.ones((rows.sum(), target_count)),
        )
        np.testing.assert_allclose(packed_outputs[rows, :target_count], expected_outputs, atol=1e-5)
        np.testing.assert_allclose(padded_outputs[rows, :target_count], expected_outputs, atol=1e-5)
        for total, gradient in zip(expected_gradients, gradients, strict=True):
            total += gradient
    for actual, expected in zip(packed_gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)
