"""The layers of the Transformer encoder.

Sinusoids are from Vaswani et al. (2017), ALiBi from Press et al. (2022), and rotary encoding from
Su et al. (2021).
"""

import numpy as np
from keras import ops

from archsweep import Tensor

from .base import ConfigurableLayer, Shape, register_layer


@register_layer
class Sinusoids(ConfigurableLayer):
    """Adds the sinusoidal positional encoding to (N, steps, units)."""

    def call(self, x: Tensor) -> Tensor:
        angles = _compute_angles(x, x.shape[-1])
        is_even = np.arange(x.shape[-1]) % 2 == 0
        return x + ops.where(is_even, ops.sin(angles), ops.cos(angles))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register_layer
class Normalise(ConfigurableLayer):
    """Layer normalization without a gain or bias, which the next kernel can learn instead."""

    def call(self, x: Tensor) -> Tensor:
        centered = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(centered * centered, axis=-1, keepdims=True)
        return centered * ops.rsqrt(variance + 1e-5)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register_layer
class Attention(ConfigurableLayer):
    """Multi-head self-attention of [(N, steps, units), mask].

    Args:
        heads: The count of heads.
        positions: The positional encoding. Only "rotary" and "alibi" affect this layer.
        causal: Whether to mask the keys after each query.
    """

    heads: int
    positions: str
    causal: bool

    def build(self, input_shapes: list[Shape]) -> None:
        units = input_shapes[0][-1]
        names = "q", "k", "v", "out"
        self.kernels = [self.add_weight((units, units), name=name) for name in names]

    def call(self, inputs: list[Tensor]) -> Tensor:
        x, mask = inputs
        step_count, units = ops.shape(x)[1], x.shape[-1]
        head_width = units // self.heads
        rows = ops.reshape(x, (-1, units))

        def project_heads(kernel: Tensor) -> Tensor:
            heads = ops.reshape(ops.matmul(rows, kernel), (-1, step_count, self.heads, head_width))
            return ops.transpose(heads, (0, 2, 1, 3))  # (N, heads, steps, head_width)

        query, key, value = map(project_heads, self.kernels[:3])
        if self.positions == "rotary":
            angles = _compute_angles(x, head_width)
            query = _rotate_pairs(query, angles, head_width)
            key = _rotate_pairs(key, angles, head_width)
        # (N, heads, queries, keys)
        scores = ops.matmul(query * head_width**-0.5, ops.swapaxes(key, 2, 3))
        key_offsets = _compute_positions(x)[None] - _compute_positions(x)[:, None]
        if self.positions == "alibi":
            slopes = 2 ** (-8 * np.arange(1, self.heads + 1, dtype="float32") / self.heads)
            scores = scores - ops.abs(key_offsets) * slopes[:, None, None]
        is_masked = 1 - ops.cast(mask, "float32")[:, None, None]
        if self.causal:
            is_masked = is_masked + ops.cast(key_offsets > 0, "float32")
        probabilities = ops.softmax(scores - 1e9 * is_masked)
        context = ops.transpose(ops.matmul(probabilities, value), (0, 2, 1, 3))
        outputs = ops.matmul(ops.reshape(context, (-1, units)), self.kernels[3])
        return ops.reshape(outputs, (-1, step_count, units))

    def compute_output_shape(self, input_shapes: list[Shape]) -> Shape:
        return input_shapes[0]


def _compute_positions(x: Tensor) -> Tensor:
    return ops.arange(ops.shape(x)[1], dtype="float32")


def _compute_angles(x: Tensor, width: int) -> Tensor:
    """Return (steps of `x`, `width`) angles. The columns 2i and 2i + 1 have the same frequency."""
    frequencies = 10_000.0 ** -(np.arange(width) // 2 * 2 / width)
    return _compute_positions(x)[:, None] * frequencies.astype("float32")


def _rotate_pairs(x: Tensor, angles: Tensor, width: int) -> Tensor:
    """Rotate each pair of the `width` columns of `x` by its entry of `angles`."""
    cosine_term = x * ops.cos(angles)
    # The rotation by 90 degrees is a matmul, because XLA slices the last axis slowly.
    rotation = np.kron(np.eye(width // 2), [[0, 1], [-1, 0]]).astype("float32")
    perpendicular = ops.reshape(ops.matmul(ops.reshape(x, (-1, width)), rotation), ops.shape(x))
    return cosine_term + perpendicular * ops.sin(angles)
