"""Classify the cycle type of the permutation that the swaps produce.

(1, 2) (3, 4) (4, 5) produce the cycles (1 2) and (3 4 5) -> [3, 2]. Each type is one class. Fixed
points are omitted, so that the target does not depend on the hidden n.
"""

from functools import cache

import numpy as np
from pydantic import Field

from archsweep import Array, Examples, Shapes

from ..common.input_fields import Record
from .algorithms import compute_cycle_lengths
from .base import SwapTask


class CycleType(SwapTask):
    """The lengths of the cycles that a sequence of swaps produces, as one class."""

    max_n: int = Field(10, ge=2, le=30)
    """Maximum count of items. 10 items have 42 types, and 30 have 5,604."""

    @property
    def cycle_types(self) -> list[tuple[int, ...]]:
        """The cycle lengths of each class."""
        return _enumerate_cycle_types(self.max_n, self.max_n)

    def shapes(self) -> Shapes:
        class_count = len(self.cycle_types)
        return Shapes("class", 2 + self.show_n, self.max_swaps, class_count, indices=self.max_n + 1)

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        batch = self.draw_swaps(rng, count)
        # A type's key is a mixed-radix number, with the count of cycles of each length from 2 up
        # as its digits. `weights` is indexed by cycle length.
        radices = self.max_n // np.arange(2, self.max_n) + 1
        weights = np.r_[0, 0, 1, np.cumprod(radices)]
        class_keys = [weights[list(cycle_type)].sum() for cycle_type in self.cycle_types]
        example_keys = weights[compute_cycle_lengths(batch.swaps, self.max_n)].sum(axis=1)
        return self.build_examples(batch, np.searchsorted(class_keys, example_keys))

    def describe(self, example: Examples) -> dict[str, object]:
        return self.format_record(example) | {"type": self.decode({}, example.targets[0])}

    def decode(self, record: Record, prediction: Array) -> list[int]:
        return list(self.cycle_types[int(prediction.item())])


@cache
def _enumerate_cycle_types(item_count: int, max_length: int) -> list[tuple[int, ...]]:
    """Return the non-increasing tuples of lengths 2..`max_length` with a sum up to `item_count`.

    They are in lexicographic order, which is also the order of their keys.
    """
    cycle_types: list[tuple[int, ...]] = [()]
    for length in range(2, min(item_count, max_length) + 1):
        for suffix in _enumerate_cycle_types(item_count - length, length):
            cycle_types.append((length, *suffix))
    return cycle_types
