"""Vectorized algorithms on batches of swap sequences.

Items 1..n start in order, and the swap (i, j) exchanges the items at positions i and j. Arrays of
permutations also have a position 0, so that the padding (0, 0) is a swap that does nothing.
"""

import numpy as np

from archsweep import Array

BLOCK_SIZE = 8192  # permutations that stay in the CPU cache through all their swaps


def enumerate_swaps(item_count: int) -> Array:
    """Return the padding, then the swaps of `item_count` items: (1, 2), (1, 3), (2, 3), (1, 4)...

    The result for a smaller `item_count` is a prefix of this one.
    """
    second, first = np.tril_indices(item_count, -1)
    swaps = np.column_stack([first, second]) + 1
    return np.vstack([(0, 0), swaps]).astype(np.min_scalar_type(item_count))


def compute_swap_indices(swaps: Array) -> Array:
    """Return the (N, steps) indices in `enumerate_swaps` of (N, steps, 2) `swaps`."""
    first, second = swaps.astype(np.int32).transpose(2, 0, 1)
    return np.where(second > 0, (second - 1) * (second - 2) // 2 + first, 0)


def find_max_positions(swaps: Array) -> Array:
    """Return the (N,) largest position in each sequence of (N, steps, 2) `swaps`."""
    return swaps.max(axis=(1, 2)).astype(int)


def apply_swaps(swaps: Array, item_count: int) -> Array:
    """Return the (N, `item_count` + 1) items at each position after (N, steps, 2) `swaps`."""
    permutations = np.tile(np.arange(item_count + 1, dtype=swaps.dtype), (len(swaps), 1))
    for start in range(0, len(swaps), BLOCK_SIZE):
        block = permutations[start : start + BLOCK_SIZE].reshape(-1)
        row_offsets = np.arange(0, len(block), item_count + 1)
        for step in swaps[start : start + BLOCK_SIZE].transpose(1, 2, 0):
            first, second = row_offsets + step[0], row_offsets + step[1]
            block[first], block[second] = block[second], block[first]
    return permutations


def decompose_into_swaps(permutation: list[int]) -> list[tuple[int, int]]:
    """Return swaps that produce `permutation`, a list of the items 1..n."""
    items = sorted(permutation)
    swaps = []
    for index, item in enumerate(permutation):
        if (source_index := items.index(item)) != index:
            items[index], items[source_index] = items[source_index], items[index]
            swaps.append((index + 1, source_index + 1))
    return swaps


def compute_cycle_lengths(swaps: Array, item_count: int) -> Array:
    """Return the (N, `item_count`) lengths of the cycles that `swaps` produce.

    A cycle's length is at its lowest position. The other entries are 0.
    """
    row_offsets = np.arange(len(swaps))[:, None] * (item_count + 1)
    cycle_ids = _find_cycle_minima(apply_swaps(swaps, item_count)) + row_offsets
    lengths = np.bincount(cycle_ids.ravel(), minlength=cycle_ids.size)
    return lengths.reshape(cycle_ids.shape)[:, 1:]


def compute_first_cycle_lengths(swaps: Array, item_count: int) -> Array:
    """Return the (N,) length of the cycle through position 1 after `swaps` of 1..`item_count`."""
    permutations = apply_swaps(swaps, item_count)
    row_offsets = np.arange(len(permutations)) * permutations.shape[1]
    positions, lengths = permutations[:, 1], np.ones(len(permutations), np.int16)
    for _ in range(item_count - 1):
        is_open = positions != 1
        lengths += is_open
        positions = np.where(is_open, permutations.take(row_offsets + positions), positions)
    return lengths


def compute_first_component_sizes(swaps: Array, item_count: int) -> Array:
    """Return the (N,) size of the connected component of position 1.

    The vertices of the graph are the positions 1..`item_count`, and its edges are `swaps`.
    """
    rows = np.arange(len(swaps))
    components = np.tile(np.arange(item_count + 1, dtype=swaps.dtype), (len(swaps), 1))
    for first, second in swaps.transpose(1, 2, 0):
        is_merged = components == components[rows, second, None]
        components = np.where(is_merged, components[rows, first, None], components)
    return (components == components[:, 1:2]).sum(axis=1)


def _find_cycle_minima(permutations: Array) -> Array:
    """Return the lowest position in the cycle of each position, by pointer jumping."""
    row_offsets = np.arange(len(permutations))[:, None] * permutations.shape[1]
    minima, successors = permutations, row_offsets + permutations
    for _ in range((permutations.shape[1] - 2).bit_length()):
        minima = np.minimum(minima, minima.take(successors))
        successors = successors.take(successors)
    return minima
