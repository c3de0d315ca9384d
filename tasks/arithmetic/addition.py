"""Add two binary numbers, least significant bit first.

With 4 bits, 5 + 7 = 12 is (1, 1) (0, 1) (1, 1) (0, 0) -> 0 0 1 1.
The defaults are those of Y. Liu, "Neural Networks Learn Arithmetic Operations", 2016.
"""

import numpy as np
from pydantic import Field

from archsweep import Array, Examples

from .base import ArithmeticTask


class Addition(ArithmeticTask):
    """The sum of two binary numbers, read one pair of bits per step."""

    targets_per_step = 1

    carry_chains: float = Field(0, ge=0, le=1)
    """Fraction of examples with a long run of carry-propagating bits; half receive a carry."""

    def apply_operator(self, left: Array, right: Array) -> Array:
        return left + right

    def draw_operands(self, rng: np.random.Generator, count: int) -> Array:
        inputs = super().draw_operands(rng, count)
        if self.carry_chains:
            has_chain = rng.random(count) < self.carry_chains
            inputs[has_chain] = self._insert_carry_chains(rng, inputs[has_chain])
        return inputs

    def _insert_carry_chains(self, rng: np.random.Generator, inputs: Array) -> Array:
        """Insert a run of unequal bits in each example. Uniform operands have only short runs."""
        shape, width = (len(inputs), 1), self.bits - 1
        is_full_width = rng.random(shape) < 0.25
        lengths = np.where(is_full_width, width, rng.integers(1, width + 1, shape))
        starts = rng.integers(width - lengths + 1)
        bit_indices = np.arange(self.bits)
        run_mask = (starts < bit_indices) & (bit_indices < starts + lengths)
        # Half of the runs are all ones in one operand, as in 0111 + 0001.
        is_constant = rng.random(shape) < 0.5
        left = np.where(run_mask & is_constant, rng.integers(2, size=shape), inputs[..., 0])
        # A run starts with 1 + 1, which generates a carry, or with 0 + 0, which does not.
        right = np.where(bit_indices == starts, left, inputs[..., 1])
        right = np.where(run_mask, 1 - left, right)
        return np.stack([left, right], axis=-1)

    def baselines(self, examples: Examples) -> dict[str, Array]:
        return {"xor without carries": examples.inputs[..., 0] ^ examples.inputs[..., 1]}
