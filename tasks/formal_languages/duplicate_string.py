"""Output the string twice.

011 and six blanks -> 011011.
"""

import numpy as np

from archsweep import Array

from ..common.padding import shift_rows
from .transduction import TransductionTask


class DuplicateString(TransductionTask):
    """A bit string, twice (context-sensitive)."""

    def count_blanks[Length: (int, Array)](self, lengths: Length) -> Length:
        return 2 * lengths

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        bits = self.draw_tokens(rng, lengths)
        targets = shift_rows(bits, lengths, offsets=lengths, width=2 * self.width)
        targets[:, : self.width] |= bits
        return bits, targets
