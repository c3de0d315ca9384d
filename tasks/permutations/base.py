"""The base class of the tasks whose input is a permutation, written as a sequence of swaps.

The settings and fields use the published notation: n items and k swaps.
"""

from types import GenericAlias
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from archsweep import Array, Examples, InputError, Task

from ..common.input_fields import (
    Record,
    make_integer_type,
    make_nonempty_list_type,
    read_field,
)
from ..common.padding import make_length_mask
from .algorithms import enumerate_swaps


class SwapBatch(NamedTuple):
    """N sequences of swaps."""

    swaps: Array
    """(N, steps, 2) positions i < j, padded with (0, 0)."""
    item_counts: Array
    """(N,) values of n."""
    swap_counts: Array
    """(N,) values of k."""

    def get_fields(self) -> dict[str, Array]:
        """Return the value of `Examples.fields` for this batch."""
        return {"n": self.item_counts, "k": self.swap_counts}


class SwapTask(Task):
    """Draws n, then k swaps i < j <= n with replacement."""

    samples: PositiveInt = 30_000
    """Examples in the data set, which each seed splits anew."""
    min_n: int = Field(2, ge=2, le=1000)
    """Minimum count of items."""
    max_n: int = Field(10, ge=2, le=1000)
    """Maximum count of items."""
    min_swaps: int = Field(1, ge=1, le=10_000)
    """Minimum count of swaps."""
    max_swaps: int = Field(20, ge=1, le=10_000)
    """Maximum count of swaps."""
    show_n: bool = False
    """Append n to the features of every input step."""

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name in ("n", "swaps"):
            minimum, maximum = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if minimum > maximum:
                raise ValueError(f"min_{name} = {minimum} is above max_{name} = {maximum}")
        return self

    def sized(self, shortest: int, longest: int) -> Self:
        return self.replace(min_swaps=shortest, max_swaps=longest)

    def draw_swaps(self, rng: np.random.Generator, count: int) -> SwapBatch:
        """Draw `count` sequences of swaps from `rng`, padded to `max_swaps` steps."""
        item_counts = rng.integers(self.min_n, self.max_n + 1, count)
        swap_counts = rng.integers(self.min_swaps, self.max_swaps + 1, count)
        pair_counts = (item_counts * (item_counts - 1) // 2).astype(np.uint32)
        swap_indices = np.zeros((count, self.max_swaps), np.uint32)  # index 0 is the padding
        swap_indices[make_length_mask(swap_counts, self.max_swaps)] = (
            rng.integers(np.repeat(pair_counts, swap_counts), dtype=np.uint32) + 1
        )
        swaps = enumerate_swaps(self.max_n).take(swap_indices, axis=0)
        return SwapBatch(swaps, item_counts, swap_counts)

    def append_item_counts(self, inputs: Array, item_counts: Array, lengths: Array) -> Array:
        """If `show_n`, append `item_counts` to `inputs` as a feature that is 0 past `lengths`."""
        if not self.show_n:
            return inputs
        mask = make_length_mask(lengths, inputs.shape[1])
        return np.dstack([inputs, mask * item_counts.astype(inputs.dtype)[:, None]])

    def build_examples(self, batch: SwapBatch, targets: Array) -> Examples:
        """Return examples with `targets`, whose inputs have one swap of `batch` per step."""
        inputs = self.append_item_counts(*batch)
        return Examples(inputs, targets, batch.swap_counts, fields=batch.get_fields())

    def parse_record(self, record: Record, requires_n: bool) -> SwapBatch:
        """Validate `record` and return a batch of one. Without `requires_n`, n is `max_n`."""
        item_count = self.max_n
        if requires_n:
            item_count = read_field(record, "n", make_integer_type(2, self.max_n))
        position_type = make_integer_type(1, item_count)
        swap_type = GenericAlias(tuple, (position_type, position_type))
        swaps = np.sort(read_field(record, "swaps", make_nonempty_list_type(swap_type)))
        invalid_indices = np.flatnonzero(swaps[:, 0] == swaps[:, 1])
        if invalid_indices.size:
            index = invalid_indices[0]
            raise InputError(
                f"swaps[{index}]: the two positions must differ, not {swaps[index].tolist()}"
            )
        return SwapBatch(swaps[None], np.array([item_count]), np.array([len(swaps)]))

    def format_record(self, example: Examples) -> dict[str, object]:
        """Convert `example`, a batch of one, to an input record."""
        item_count, swap_count = int(example.fields["n"][0]), int(example.fields["k"][0])
        swaps = example.inputs[0, :swap_count, :2].tolist()
        return {"n": item_count, "k": swap_count, "swaps": swaps}

    def encode(self, record: Record) -> Array:
        return self.append_item_counts(*self.parse_record(record, requires_n=self.show_n))[0]
