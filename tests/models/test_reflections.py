import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy.combinatorics import Permutation

from archsweep import InputError, Shapes
from archsweep_models.layers.reflections import Product
from archsweep_models.reflections import Reflections


@pytest.mark.parametrize(
    ("model_settings", "shapes"),
    [
        ({"difference": True, "powers": 5, "noise": 0.5}, Shapes("label", 3, 5, indices=4)),
        ({"per_token": 2}, Shapes("symbols", 3, 5, 4, per_step=1)),
        ({"powers": 2}, Shapes("bits", 2, 5, per_step=2)),
    ],
)
def test_outputs_match_householder_product(assert_matches_reference, model_settings, shapes):
    builder = Reflections(size=4, pooled=3, hidden=(6,), **model_settings)

    def compute_reference(weights, x):
        [embedding], pooled_weights, hidden_weights, readout_weights = weights["Dense"]
        if shapes.indices:
            vectors = embedding[x[:, 0].astype(int)] - embedding[x[:, 1].astype(int)]
            x = np.eye(shapes.indices)[x.astype(int)].reshape(len(x), -1)
        else:
            x = np.pad(x, [(0, len(x) * (shapes.per_step - 1)), (0, 0)])
            vectors = x @ embedding
        product, features = np.eye(4), []
        for token_vectors in vectors:
            for vector in token_vectors.reshape(-1, 4) if token_vectors.any() else []:
                product = (np.eye(4) - 2 * np.outer(vector, vector) / (vector @ vector)) @ product
            exponents = range(1, builder.powers + 1)
            powers = [np.linalg.matrix_power(product, exponent) for exponent in exponents]
            features.append([np.trace(power) / 2 for power in powers] or product.ravel())
        pooled = np.maximum.accumulate(apply_dense(x, *pooled_weights))
        hidden = np.maximum(0, apply_dense(np.hstack([features, pooled]), *hidden_weights))
        return apply_dense(hidden, *readout_weights)

    def apply_dense(x, kernel, bias):
        return x @ kernel + bias

    assert_matches_reference(builder, shapes, compute_reference)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.permutations(range(4)), min_size=4, max_size=4))
def test_traces_count_fixed_points_with_orthonormal_vectors(index_orders):
    swaps, permutation = np.array(index_orders)[:, :2], Permutation(3)
    for i, j in swaps.tolist():
        permutation *= Permutation(3)(i, j)
    basis = np.eye(4, dtype="float32")
    vectors = basis[swaps[:, 0]] - basis[swaps[:, 1]]
    layer = Product(size=4, powers=4, noise=0, every=False)
    traces = 2 * np.asarray(layer([vectors[None], np.ones((1, 4), bool)]))[0]
    expected = [4 - len((permutation**exponent).support()) for exponent in range(1, 5)]
    np.testing.assert_allclose(traces, expected, atol=1e-4)


def test_training_noise_varies_between_calls_and_preserves_orthogonality():
    layer = Product(size=3, powers=0, noise=0.1, every=False)
    inputs = [keras.ops.ones((1, 2, 3)), keras.ops.ones((1, 2), "bool")]
    first, second = (np.asarray(layer(inputs, training=True)).reshape(3, 3) for _ in range(2))
    assert not np.allclose(first, second)
    np.testing.assert_allclose(first @ first.T, np.eye(3), atol=1e-5)


def test_difference_requires_index_pairs():
    with pytest.raises(InputError, match="two indices"):
        Reflections(difference=True).check(Shapes("class", 60, 5, 60))
