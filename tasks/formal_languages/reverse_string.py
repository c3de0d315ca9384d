"""Reverse the string.

0111 and four blanks -> 1110.
"""

import numpy as np

from archsweep import Array

from ..common.padding import reverse_rows
from .transduction import TransductionTask


class ReverseString(TransductionTask):
    """A bit string, reversed (context-free)."""

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        bits = self.draw_tokens(rng, lengths)
        return bits, reverse_rows(bits, lengths)
