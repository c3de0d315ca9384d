"""Compute the final position of a walk that starts at position 0 of a cycle of length 5.

The steps +0--- are +1, 0, -1, -1 and -1 -> 3.
"""

import numpy as np

from archsweep import Array

from ..common.tokens import TokenTask


class CycleNavigation(TokenTask):
    """The position on a cycle of length 5 after steps of -1, 0 and +1 (regular)."""

    alphabet = "-0+"
    class_count = 5
    input_field = "steps"

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        tokens = self.draw_tokens(rng, lengths, 3)  # a token is its step plus 1
        return tokens, (tokens.sum(axis=1, dtype=int) - lengths) % self.class_count
