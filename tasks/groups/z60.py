"""Add numbers mod 60. The group is commutative, so this is the easy control for `a5`.

50 20 5 -> 50 10 15, the prefix sums. The sum is 15.
"""

import numpy as np

from archsweep import Array

from .base import WordProblemTask


class Z60(WordProblemTask):
    """The word problem of Z60, the cyclic group of order 60."""

    class_count = 60

    def get_cayley_table(self) -> Array:
        return np.add.outer(np.arange(60), np.arange(60)) % 60
