"""Decide whether the count of ones is odd.

01101 -> 1, and 1001 -> 0.
"""

import numpy as np

from archsweep import Array

from ..common.tokens import TokenTask


class Parity(TokenTask):
    """Whether a bit string has an odd count of ones (regular)."""

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        bits = self.draw_tokens(rng, lengths)
        return bits, bits.sum(axis=1) % 2
