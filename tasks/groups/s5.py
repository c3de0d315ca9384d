"""Compose permutations of 5 items, indexed in lexicographic order and applied left first.

Element 1 is 0 1 2 4 3 and element 2 is 0 1 3 2 4, so 1 2 -> 1 3, the prefix products. The product
is 3, which is 0 1 3 4 2.
"""

from itertools import permutations

from archsweep import Array

from .base import WordProblemTask, build_cayley_table


class S5(WordProblemTask):
    """The word problem of S5, all the permutations of 5 items."""

    class_count = 120

    def get_cayley_table(self) -> Array:
        return build_cayley_table(tuple(permutations(range(5))))
