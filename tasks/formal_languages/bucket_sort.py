"""Sort the symbols.

30141 and five blanks -> 01134.
"""

import numpy as np

from archsweep import Array

from ..common.padding import make_length_mask
from .transduction import TransductionTask


class BucketSort(TransductionTask):
    """The symbols of an alphabet of 5, sorted (context-sensitive)."""

    alphabet = "01234"
    class_count = 5

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        tokens = self.draw_tokens(rng, lengths, self.class_count)
        # The padding has a key above every token, so that it sorts last.
        sort_keys = np.where(make_length_mask(lengths, self.width), tokens, self.class_count)
        return tokens, np.sort(sort_keys, axis=1, kind="stable")
