"""Count the cycles of the permutation that the swaps produce.

(1, 2) (3, 4) (4, 5) produce the cycles (1 2) and (3 4 5) -> 2. Fixed points count only with
`show_n`, because the swaps alone do not determine how many there are.
"""

import numpy as np

from archsweep import Array, Examples, Shapes

from ..common.input_fields import Record
from .algorithms import compute_cycle_lengths
from .base import SwapTask


class CycleCount(SwapTask):
    """The count of cycles after a sequence of swaps; with show_n, fixed points count too."""

    def shapes(self) -> Shapes:
        max_cycle_count = self.max_n if self.show_n else self.max_n // 2
        return Shapes(
            "class", 2 + self.show_n, self.max_swaps, max_cycle_count + 1, indices=self.max_n + 1
        )

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        batch = self.draw_swaps(rng, count)
        cycle_lengths = compute_cycle_lengths(batch.swaps, self.max_n)
        if self.show_n:
            padding_counts = self.max_n - batch.item_counts  # positions past n are fixed points
            cycle_counts = (cycle_lengths > 0).sum(axis=1) - padding_counts
        else:
            cycle_counts = (cycle_lengths > 1).sum(axis=1)
        return self.build_examples(batch, cycle_counts)

    def describe(self, example: Examples) -> dict[str, object]:
        return self.format_record(example) | {"cycles": self.decode({}, example.targets[0])}

    def decode(self, record: Record, prediction: Array) -> int:
        return int(prediction.item())
