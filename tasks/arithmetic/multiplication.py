"""Multiply two binary numbers, least significant bit first.

With 3 bits, 2 * 3 = 6 is (0, 1) (1, 1) (0, 0) -> 0 1 1 0 0 0.
The defaults are those of Y. Liu, "Neural Networks Learn Arithmetic Operations", 2016.
"""

import numpy as np

from archsweep import Array, Examples

from ..common.binary import compute_bit_lengths
from .base import ArithmeticTask


class Multiplication(ArithmeticTask):
    """The product of two binary numbers, read one pair of bits per step."""

    targets_per_step = 2

    def apply_operator(self, left: Array, right: Array) -> Array:
        return left * right

    def baselines(self, examples: Examples) -> dict[str, Array]:
        # The index of the product's lowest set bit is the sum of those of the operands.
        # For the highest set bit, that sum is at most 1 too small.
        left, right = examples.inputs[..., 0], examples.inputs[..., 1]
        lowest_indices = left.argmax(axis=1) + right.argmax(axis=1)
        highest_indices = compute_bit_lengths(left) + compute_bit_lengths(right) - 2
        bit_indices = np.arange(examples.targets.shape[1])
        is_set = (bit_indices == lowest_indices[:, None]) | (
            bit_indices == highest_indices[:, None]
        )
        is_nonzero = left.max(axis=1) & right.max(axis=1)
        return {"lowest and highest bit": (is_set & is_nonzero[:, None]).astype(np.uint8)}
