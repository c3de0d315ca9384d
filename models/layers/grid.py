"""The loop of the grid cell, which computes one anti-diagonal in each step."""

from itertools import pairwise

import keras
from keras import ops

from archsweep import Tensor

from .base import ConfigurableLayer, Shape, register_layer
from .loop import StepResult, run_loop


@register_layer
class Grid(ConfigurableLayer):
    """[(N, steps, 2) bits of a and b, mask] -> the bottom row, (N, steps * per_step, state).

    Cell (r, c) takes the states of (r - 1, c) and (r, c - 1), and a[r] and b[c - r] as -1 or 1.
    States outside the grid, and bits outside b, are 0.

    Args:
        widths: The widths of the cell's MLP, from its input to its two concatenated states.
        per_step: The count of outputs for each input step.
        noise: The SD of the noise on the states in training.
    """

    widths: tuple[int, ...]
    per_step: int
    noise: float

    def build(self, input_shapes: list[Shape]) -> None:
        fans = list(pairwise(self.widths))
        self.kernels = [self.add_weight((fan_out, fan_in)) for fan_in, fan_out in fans]
        self.biases = [self.add_weight((fan_out, 1), "zeros") for _, fan_out in fans]
        self.seeds = keras.random.SeedGenerator() if self.noise else None

    def call(self, inputs: list[Tensor], training: bool = False) -> Tensor:
        x, mask = inputs
        batch_size, row_count, _ = ops.shape(x)
        state_width = self.widths[-1] // 2
        # The batch is the last axis, so that every shift and slice moves contiguous vectors.
        a, b = ops.unstack(ops.transpose(x))  # (rows, N)
        row_mask = ops.transpose(ops.cast(mask, "float32"))
        row = ops.arange(row_count, dtype="int32")
        diagonal_count = (self.per_step + 1) * row_count - 1
        column = ops.arange(diagonal_count, dtype="int32")[:, None] - row  # (diagonals, rows)
        is_inside_b = ops.cast(ops.logical_and(column >= row, column < row + row_count), "float32")
        # Both are (diagonals, rows, N).
        b = ops.take(b, ops.clip(column - row, 0, row_count - 1), axis=0) * is_inside_b[..., None]
        is_active = ops.cast(column >= 0, "float32")[..., None] * row_mask

        state_shape = (state_width, row_count, batch_size)
        drift = 0.0
        if training and self.noise:  # constant along a row, so that it accumulates
            drift = keras.random.normal((2, *state_shape), stddev=self.noise, seed=self.seeds)

        def compute_diagonal(diagonal: Tensor, state: list[Tensor]) -> StepResult:
            b, is_active = ops.unstack(diagonal)
            down, right = state
            above = ops.pad(down[:, :-1], [(0, 0), (1, 0), (0, 0)])
            cell_inputs = ops.concatenate([above, right, 2 * a[None] - 1, 2 * b[None] - 1])
            cell_outputs = self._apply_cell(ops.reshape(cell_inputs, (self.widths[0], -1)))
            down, right = ops.unstack(ops.reshape(cell_outputs, (2, *state_shape)) + drift)
            # A row of padding passes the state from above on unchanged.
            down = is_active * down + (1 - is_active) * above
            return down[:, -1], [down, is_active * right]

        initial_state = [ops.zeros(state_shape)] * 2
        outputs = run_loop(compute_diagonal, ops.stack([b, is_active], axis=1), initial_state)
        return ops.transpose(outputs[row_count - 1 :], (2, 0, 1))

    def _apply_cell(self, x: Tensor) -> Tensor:
        """(widths[0], cells) -> (widths[-1], cells)."""
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            x = ops.matmul(kernel, ops.relu(x) if index else x) + bias
        return ops.tanh(x)

    def compute_output_shape(self, input_shapes: list[Shape]) -> Shape:
        batch_size, row_count, _ = input_shapes[0]
        output_count = None if row_count is None else row_count * self.per_step
        return batch_size, output_count, self.widths[-1] // 2
