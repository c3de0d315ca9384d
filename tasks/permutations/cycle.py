"""Decide whether the swaps produce one cycle through all n items.

With n = 3, the swaps (1, 2) (2, 3) turn 1 2 3 into 2 3 1, one cycle -> 1. With n = 4, item 4 is a
fixed point -> 0. The input does not include n. The defaults are those of M. Agrawal and
I. Agrawal, "Finding the Optimal Neural Network Architecture for the Efficient Prediction of Cycle
Structure in Generated Swap Permutations".
"""

from functools import cached_property
from math import ceil, comb
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from archsweep import Array, Examples, InputError, Shapes

from ..common.input_fields import (
    Record,
    make_integer_type,
    make_nonempty_list_type,
    read_field,
)
from ..common.padding import make_length_mask
from .algorithms import (
    apply_swaps,
    compute_first_component_sizes,
    compute_first_cycle_lengths,
    compute_swap_indices,
    decompose_into_swaps,
    enumerate_swaps,
    find_max_positions,
)
from .base import SwapBatch, SwapTask

PILOT_SAMPLE_SIZE = 5000  # examples that estimate the fraction of positive labels
MIN_LABEL_FRACTION = 0.005  # rejection sampling of a rarer label takes too many draws


class Cycle(SwapTask):
    """Whether a sequence of swaps produces one cycle through all n items."""

    balanced: bool = False
    """Draw as many positive examples as negative ones."""
    encoding: Literal["swaps", "permutation", "permutation_one_hot", "swap_index"] = "swaps"
    """One step: a swap (i, j); an item of the result, as an integer or one-hot; or a swap index."""

    @model_validator(mode="after")
    def _check_label_fractions(self) -> Self:
        if self.balanced and not (
            MIN_LABEL_FRACTION <= self._positive_fraction <= 1 - MIN_LABEL_FRACTION
        ):
            raise ValueError(
                f"balanced needs both labels, but {self._positive_fraction:.1%} of examples with "
                f"{self.min_n} to {self.max_n} items and {self.min_swaps} to {self.max_swaps} "
                "swaps are cycles. A cycle requires n - 1 swaps, or an even number more"
            )
        return self

    @cached_property
    def _positive_fraction(self) -> float:
        # The cap on the total count of swaps makes validation fast for any `max_swaps`.
        count = min(PILOT_SAMPLE_SIZE, 5_000_000 // self.max_swaps)
        batch = self.draw_swaps(np.random.default_rng(0), count)
        return float(self._is_cycle(batch.swaps, batch.item_counts).mean())

    @property
    def _has_permutation_input(self) -> bool:
        return self.encoding.startswith("permutation")

    def shapes(self) -> Shapes:
        feature_count, length, index_count = {
            "swaps": (2, self.max_swaps, self.max_n + 1),
            "swap_index": (1, self.max_swaps, max(comb(self.max_n, 2), self.max_n) + 1),
            "permutation": (1, self.max_n, self.max_n + 1),
            "permutation_one_hot": (self.max_n, self.max_n, None),
        }[self.encoding]
        return Shapes("label", feature_count + self.show_n, length, indices=index_count)

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        batch = self._draw_balanced(rng, count) if self.balanced else self.draw_swaps(rng, count)
        inputs, lengths = self._encode_batch(batch)
        labels = self._is_cycle(batch.swaps, batch.item_counts).astype(np.uint8)
        return Examples(inputs, labels, lengths, fields=batch.get_fields())

    def _draw_balanced(self, rng: np.random.Generator, count: int) -> SwapBatch:
        """Draw `count` sequences by rejection sampling, `count` // 2 of them positive."""
        remaining_counts = [count - count // 2, count // 2]  # by label
        minority_fraction = min(self._positive_fraction, 1 - self._positive_fraction)
        max_batch_size = 2_000_000 // max(self.max_swaps, self.max_n)
        batch_size = min(ceil(count / minority_fraction) + 100, max_batch_size)
        max_attempts = 10 * ceil((count + 10) / minority_fraction / batch_size)
        accepted = []
        for _ in range(max_attempts):
            batch = self.draw_swaps(rng, batch_size)
            labels = self._is_cycle(batch.swaps, batch.item_counts)
            for label in (0, 1):
                rows = np.flatnonzero(labels == label)[: remaining_counts[label]]
                remaining_counts[label] -= len(rows)
                accepted.append([array[rows] for array in batch])
            if not any(remaining_counts):
                order = rng.permutation(count)
                arrays = [np.concatenate(chunks)[order] for chunks in zip(*accepted, strict=True)]
                return SwapBatch(*arrays)
        raise InputError(
            f"balanced: one label is too rare to draw {count} examples with "
            f"{self.min_n} to {self.max_n} items and {self.min_swaps} to {self.max_swaps} swaps"
        )

    def _encode_batch(self, batch: SwapBatch) -> tuple[Array, Array]:
        """Return the inputs of `batch` in `encoding`, and their lengths."""
        inputs, lengths = batch.swaps, batch.swap_counts
        if self.encoding == "swap_index":
            dtype = np.min_scalar_type(comb(self.max_n, 2))
            inputs = compute_swap_indices(batch.swaps)[..., None].astype(dtype)
        elif self._has_permutation_input:
            lengths = batch.item_counts
            permutations = apply_swaps(batch.swaps, self.max_n)[:, 1:]
            inputs = (permutations * make_length_mask(lengths, self.max_n))[..., None]
            if self.encoding == "permutation_one_hot":
                inputs = (inputs == np.arange(1, self.max_n + 1)).astype(batch.swaps.dtype)
        return self.append_item_counts(inputs, batch.item_counts, lengths), lengths

    def _decode_swaps(self, examples: Examples) -> Array:
        """Return the (N, steps, 2) swaps of `examples` in a swap encoding."""
        if self.encoding == "swap_index":
            return enumerate_swaps(self.max_n)[examples.inputs[..., 0]]
        return examples.inputs[..., :2]

    def _decode_permutations(self, examples: Examples) -> Array:
        """Return the (N, max_n) zero-padded items of `examples` in a permutation encoding."""
        if self.encoding == "permutation":
            return examples.inputs[..., 0]
        return examples.inputs[..., : self.max_n] @ np.arange(1, self.max_n + 1)

    def _is_cycle(self, swaps: Array, item_counts: Array) -> Array:
        return compute_first_cycle_lengths(swaps, self.max_n) == item_counts

    def baselines(self, examples: Examples) -> dict[str, Array]:
        if self._has_permutation_input:
            is_moved = self._decode_permutations(examples) != np.arange(1, self.max_n + 1)
            return {"no fixed point": is_moved.all(axis=1).astype(np.uint8)}
        swaps = self._decode_swaps(examples)
        item_counts = examples.fields["n"] if self.show_n else find_max_positions(swaps)
        has_cycle_parity = (examples.fields["k"] + item_counts) % 2 == 1
        is_connected = compute_first_component_sizes(swaps, self.max_n) == item_counts
        return {
            "parity": has_cycle_parity.astype(np.uint8),
            "parity and connected": (has_cycle_parity & is_connected).astype(np.uint8),
        }

    def ceiling(self, examples: Examples) -> Array:
        if self.show_n or self._has_permutation_input:
            return examples.targets.astype(float)
        # With m the largest position in the swaps, only n = m can produce a cycle. Each n >= m
        # draws these k swaps with probability C(n, 2) ** -k.
        swaps = self._decode_swaps(examples)
        max_positions = find_max_positions(swaps)
        is_candidate = self._is_cycle(swaps, max_positions) & (max_positions >= self.min_n)
        m, k = max_positions[is_candidate, None], examples.fields["k"][is_candidate, None]
        n = np.arange(self.min_n, self.max_n + 1)
        likelihood_ratios = np.minimum(m * (m - 1) / (n * (n - 1)), 1) ** k  # relative to n = m
        negative_odds = (likelihood_ratios * (n > m)).sum(axis=1)
        if self.balanced:
            negative_odds *= self._positive_fraction / (1 - self._positive_fraction)
        probabilities = np.zeros(len(examples))
        probabilities[is_candidate] = 1 / (1 + negative_odds)
        return probabilities

    def note(self) -> str:
        if self._has_permutation_input:
            return (
                "The input is the final permutation, which shows n and has the swaps already "
                "applied. This is an easier task than the one on swaps."
            )
        return "The input includes n, which makes the task easier." if self.show_n else ""

    def describe(self, example: Examples) -> dict[str, object]:
        item_count, swap_count = int(example.fields["n"][0]), int(example.fields["k"][0])
        record: dict[str, object] = {"n": item_count, "k": swap_count}
        if self._has_permutation_input:
            record["permutation"] = self._decode_permutations(example)[0, :item_count].tolist()
        else:
            record["swaps"] = self._decode_swaps(example)[0, :swap_count].tolist()
        return record | {"label": int(example.targets[0])}

    def encode(self, record: Record) -> Array:
        if self._has_permutation_input and "swaps" not in record:
            record = self._convert_permutation_record(record)
        batch = self.parse_record(record, requires_n=self.show_n or self._has_permutation_input)
        inputs, lengths = self._encode_batch(batch)
        return inputs[0, : lengths[0]]

    def _convert_permutation_record(self, record: Record) -> Record:
        """Convert a `record` with the field "permutation" to one with "n" and "swaps"."""
        item_type = make_integer_type(1, self.max_n)
        permutation = read_field(record, "permutation", make_nonempty_list_type(item_type))
        item_count = len(permutation)
        if item_count < 2 or sorted(permutation) != list(range(1, item_count + 1)):
            raise InputError(
                f"permutation must have two items or more, each of 1 to {item_count} once, "
                f"not {permutation!r:.60}"
            )
        # Two equal swaps cancel. They make the list nonempty for the identity too.
        return {"n": item_count, "swaps": [(1, 2), (1, 2), *decompose_into_swaps(permutation)]}

    def decode(self, record: Record, prediction: Array) -> int:
        return int(prediction.item() > 0.5)
