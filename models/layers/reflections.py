"""The layers of the product of reflections."""

import keras
from keras import ops

from archsweep import Tensor

from .base import ConfigurableLayer, Shape, register_layer
from .loop import StepResult, run_loop


@register_layer
class Product(ConfigurableLayer):
    """[(N, steps, vectors * size), mask] -> features of the product of the vectors' reflections.

    Args:
        size: The dimension of a vector.
        powers: The count of powers of the product whose traces to return. 0: the flattened product.
        noise: The SD of the noise on the unit vectors in training.
        every: Return (N, steps, features) for every step, not (N, features) for the last.
    """

    size: int
    powers: int
    noise: float
    every: bool

    def build(self, input_shapes: list[Shape]) -> None:
        self.seeds = keras.random.SeedGenerator() if self.noise else None

    def call(self, inputs: list[Tensor], training: bool = False) -> Tensor:
        x, mask = inputs
        batch_size, step_count, _ = ops.shape(x)
        size = self.size
        # The batch is the last axis: thousands of tiny matmuls become a few long vector sums.
        shape = (step_count, x.shape[-1] // size, size, batch_size)
        vectors = _normalize_vectors(ops.reshape(ops.transpose(x, (1, 2, 0)), shape))
        if training and self.noise:
            bound = self.noise * 3**0.5  # uniform, which is faster to draw than normal
            noise = keras.random.uniform(shape, -bound, bound, seed=self.seeds)
            vectors = _normalize_vectors(vectors + noise)
        # Padding gets the zero vector, whose reflection is the identity.
        vectors = vectors * ops.transpose(ops.cast(mask, "float32"))[:, None, None]

        def apply_reflections(token_vectors: Tensor, state: list[Tensor]) -> StepResult:
            [matrix] = state  # (size, size, N)
            for vector in ops.unstack(token_vectors):
                matrix = matrix - vector[:, None] * (2 * ops.sum(vector[:, None] * matrix, axis=0))
            return matrix, [matrix]

        identity = ops.broadcast_to(ops.eye(size)[..., None], (size, size, batch_size))
        products = ops.moveaxis(run_loop(apply_reflections, vectors, [identity], self.every), -1, 0)
        features = self._compute_features(ops.reshape(products, (-1, size, size)))
        if self.every:
            return ops.reshape(features, (batch_size, step_count, features.shape[-1]))
        return features

    def _compute_features(self, matrices: Tensor) -> Tensor:
        if not self.powers:
            return ops.reshape(matrices, (-1, self.size**2))
        # trace(A @ B) is sum(A * B.T), so only the lower half of the powers need a matmul.
        powers = [ops.eye(self.size), matrices]
        while len(powers) <= (self.powers + 1) // 2:
            powers.append(ops.matmul(powers[-1], matrices))
        traces = []
        for exponent in range(1, self.powers + 1):
            left, right = powers[(exponent + 1) // 2], powers[exponent // 2]
            traces.append(ops.sum(left * ops.swapaxes(right, -1, -2), axis=(1, 2)))
        return ops.stack(traces, axis=-1) * self.size**-0.5

    def compute_output_shape(self, input_shapes: list[Shape]) -> Shape:
        return _get_output_shape(input_shapes[0], self.powers or self.size**2, self.every)


@register_layer
class RunningMax(ConfigurableLayer):
    """[(N, steps, width), mask] -> the cumulative maximum over the unpadded steps.

    Args:
        every: Return (N, steps, width) for every step, not (N, width) for the last.
    """

    every: bool

    def call(self, inputs: list[Tensor]) -> Tensor:
        x, mask = inputs
        x = ops.where(ops.cast(mask, "bool")[..., None], x, x[:, :1])
        if not self.every:
            return ops.max(x, axis=1)

        def update_maximum(value: Tensor, state: list[Tensor]) -> StepResult:
            maximum = ops.maximum(value, state[0])
            return maximum, [maximum]

        return ops.swapaxes(run_loop(update_maximum, ops.swapaxes(x, 0, 1), [x[:, 0]]), 0, 1)

    def compute_output_shape(self, input_shapes: list[Shape]) -> Shape:
        return _get_output_shape(input_shapes[0], input_shapes[0][-1], self.every)


def _get_output_shape(input_shape: Shape, width: int | None, every_step: bool) -> Shape:
    batch_size, step_count, _ = input_shape
    return (batch_size, step_count, width) if every_step else (batch_size, width)


def _normalize_vectors(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(vectors * vectors, axis=-2, keepdims=True) + 1e-12)
