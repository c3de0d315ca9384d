"""Output the item at each position after the swaps.

(1, 2) (2, 3), then the queries (1, 1) (2, 2) (3, 3) -> 2 3 1. The target of the query (p, p) is
the item at position p. With n hidden, the queries end at the largest position in the swaps, so
that they do not leak n.
"""

import numpy as np

from archsweep import Array, Examples, Shapes

from ..common.input_fields import Record
from ..common.padding import make_range_mask, shift_rows
from .algorithms import apply_swaps, find_max_positions
from .base import SwapBatch, SwapTask


class CyclePermutation(SwapTask):
    """The permutation that a sequence of swaps produces, one position per step."""

    def shapes(self) -> Shapes:
        step_count = self.max_swaps + self.max_n
        return Shapes(
            "symbols", 2 + self.show_n, step_count, self.max_n, per_step=1, indices=self.max_n + 1
        )

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        return self._build_query_examples(self.draw_swaps(rng, count))

    def _build_query_examples(self, batch: SwapBatch) -> Examples:
        swaps, item_counts, swap_counts = batch
        query_counts = item_counts if self.show_n else find_max_positions(swaps)
        lengths = swap_counts + query_counts
        step_count = swaps.shape[1] + self.max_n

        query_mask = make_range_mask(swap_counts, query_counts, step_count)
        positions = (np.arange(step_count) - swap_counts[:, None] + 1) * query_mask
        queries = positions.astype(swaps.dtype)[..., None]
        inputs = np.pad(swaps, [(0, 0), (0, self.max_n), (0, 0)]) + queries
        inputs = self.append_item_counts(inputs, item_counts, lengths)

        classes = apply_swaps(swaps, self.max_n)[:, 1:] - 1
        targets = shift_rows(classes, query_counts, offsets=swap_counts, width=step_count)
        return Examples(inputs, targets, lengths, query_mask, batch.get_fields())

    def baselines(self, examples: Examples) -> dict[str, Array]:
        return {"nothing moves": np.maximum(examples.inputs[..., 0], 1) - 1}

    def describe(self, example: Examples) -> dict[str, object]:
        record = self.format_record(example)
        return record | {"permutation": self.decode(record, example.targets[0])}

    def encode(self, record: Record) -> Array:
        example = self._build_query_examples(self.parse_record(record, requires_n=self.show_n))
        return example.inputs[0, : example.step_counts[0]]

    def decode(self, record: Record, prediction: Array) -> list[int]:
        example = self._build_query_examples(self.parse_record(record, requires_n=self.show_n))
        first_query_index = example.fields["k"][0]
        classes = prediction[first_query_index : example.step_counts[0]]
        return [int(class_index) + 1 for class_index in classes]
