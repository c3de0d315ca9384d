import numpy as np
import pytest
from scipy.special import softmax

from archsweep import InputError, Shapes
from archsweep_models.transformer import Transformer


def normalize_rows(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def compute_rotations(step_count, width):
    """Return the rotation of each step and pair of columns, as a complex number."""
    frequencies = 10_000 ** (-np.arange(0, width, 2) / width)
    return np.exp(1j * np.outer(np.arange(step_count), frequencies))


def apply_rotary_encoding(x):
    return (x[:, ::2] + 1j * x[:, 1::2]) * compute_rotations(*x.shape)


def compute_attention(builder, x, kernels):
    *projection_kernels, output_kernel = kernels
    positions, head_outputs = np.arange(len(x)), []
    projections = (np.hsplit(x @ kernel, builder.heads) for kernel in projection_kernels)
    for head_number, (query, key, value) in enumerate(zip(*projections, strict=True), 1):
        head_width = query.shape[1]
        if builder.positions == "rotary":
            query, key = apply_rotary_encoding(query), apply_rotary_encoding(key)
        scores = (query @ key.conj().T).real / np.sqrt(head_width)
        if builder.positions == "alibi":
            scores -= abs(positions[:, None] - positions) / 256 ** (head_number / builder.heads)
        if builder.causal:
            scores[np.triu_indices(len(x), 1)] = -np.inf
        head_outputs.append(softmax(scores, axis=1) @ value)
    return np.hstack(head_outputs) @ output_kernel


@pytest.mark.parametrize(
    ("positions", "causal", "per_step"),
    [("none", True, 1), ("sinusoidal", False, 0), ("alibi", False, 2), ("rotary", False, 1)],
)
def test_outputs_match_numpy_reference(assert_matches_reference, positions, causal, per_step):
    builder = Transformer(units=8, heads=2, positions=positions, causal=causal)

    def compute_reference(weights, x):
        dense_weights = iter(weights["Dense"])

        def apply_next_dense(x):
            kernel, bias = next(dense_weights)
            return x @ kernel + bias

        x = apply_next_dense(np.pad(x, [(0, len(x) * (per_step == 2)), (0, 0)]))
        if positions == "sinusoidal":
            x[:, ::2] += compute_rotations(*x.shape).imag
            x[:, 1::2] += compute_rotations(*x.shape).real
        for kernels in weights["Attention"]:
            x = x + compute_attention(builder, normalize_rows(x), kernels)
            x = x + apply_next_dense(np.maximum(0, apply_next_dense(normalize_rows(x))))
        return apply_next_dense(normalize_rows(x))

    shapes = Shapes("symbols" if per_step else "class", 3, 5, 4, per_step)
    assert_matches_reference(builder, shapes, compute_reference)


def test_units_must_be_multiple_of_twice_heads():
    with pytest.raises(InputError, match="multiple of twice heads = 3"):
        Transformer().replace(heads=3)
