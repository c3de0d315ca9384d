"""Compose even permutations of 5 items, indexed in lexicographic order and applied left first.

Element 1 is the 3-cycle 0 1 3 4 2, so 1 1 1 -> 1 2 0, the prefix products. The product is 0.
"""

from itertools import combinations, permutations

from archsweep import Array

from .base import WordProblemTask, build_cayley_table


def _count_inversions(permutation: tuple[int, ...]) -> int:
    return sum(left > right for left, right in combinations(permutation, 2))


EVEN_PERMUTATIONS = tuple(
    permutation for permutation in permutations(range(5)) if _count_inversions(permutation) % 2 == 0
)


class A5(WordProblemTask):
    """The word problem of A5, the smallest group that is not solvable."""

    class_count = 60

    def get_cayley_table(self) -> Array:
        return build_cayley_table(EVEN_PERMUTATIONS)
