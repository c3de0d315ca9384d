import keras
import numpy as np
import pytest


@pytest.fixture
def assert_matches_reference():
    """Return a function that compares a model on a padded batch with a NumPy reference.

    `compute_reference(weights, x)` takes the model's weights by layer class name, and one unpadded
    input. It returns the output at every step.
    """

    def assert_matches(builder, shapes, compute_reference, lengths=(5, 1, 3)):
        rng = np.random.default_rng(0)
        builder.check(shapes)
        model = builder.build(shapes)
        assert model.count_params() == builder.parameters(shapes)
        model.set_weights([rng.normal(0, 0.5, weight.shape) for weight in model.get_weights()])
        weights = {}
        for layer in model.layers:
            weights.setdefault(type(layer).__name__, []).append(layer.get_weights())
        mask = np.arange(max(lengths) + 1) < np.array(lengths)[:, None]
        inputs = rng.integers(shapes.indices or 2, size=(*mask.shape, shapes.features))
        inputs = (inputs * mask[..., None]).astype("float32")
        outputs = keras.ops.convert_to_numpy(model([inputs, mask]))
        for row, length in enumerate(lengths):
            expected = compute_reference(weights, inputs[row, :length].astype(float))
            if shapes.per_step:
                assert len(expected) == length * shapes.per_step
                actual = outputs[row, : len(expected)]
            else:
                actual, expected = outputs[row], expected[-1]
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)

    return assert_matches
