"""Decide whether the string has an even count of transitions between 0 and 1.

00110 has two -> 1, and 0111 has one -> 0.
"""

import numpy as np

from archsweep import Array

from ..common.tokens import TokenTask


class EvenPairs(TokenTask):
    """Whether a bit string changes value an even number of times (regular)."""

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        bits = self.draw_tokens(rng, lengths)
        # The count of transitions is even if and only if the first and last bits are equal.
        last_bits = bits[np.arange(len(bits)), lengths - 1]
        return bits, bits[:, 0] == last_bits
