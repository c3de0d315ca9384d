"""Output the 1st, 3rd, 5th... symbols, then the 2nd, 4th, 6th...

01101 and five blanks -> 011 then 10, that is, 01110.
"""

import numpy as np

from archsweep import Array

from ..common.padding import shift_rows
from .transduction import TransductionTask


class OddsFirst(TransductionTask):
    """The bits at odd positions, then those at even positions (context-sensitive)."""

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        bits = self.draw_tokens(rng, lengths)
        odd_bits, even_bits = bits[:, ::2], bits[:, 1::2]  # positions count from 1
        odd_counts = (lengths + 1) // 2
        targets = shift_rows(even_bits, lengths - odd_counts, offsets=odd_counts, width=self.width)
        targets[:, : odd_bits.shape[1]] |= odd_bits
        return bits, targets
