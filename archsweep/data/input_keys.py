"""Hashes inputs, so that equal ones can be found among millions."""

from math import ceil

import numpy as np

from archsweep.core.examples import Array, Examples
from archsweep.core.task import Task
from archsweep.data.validation import draw_examples

MIN_DISTINCT_INPUTS = 50
_MAX_DRAWS = 10


def compute_input_keys(examples: Examples) -> Array:
    """Return a 64-bit hash of each input of `examples`, which does not depend on its padding.

    A collision makes two inputs count as equal. That keeps them in one split, and leaks nothing.
    """
    inputs = examples.inputs
    if inputs.itemsize > 1:  # as the model receives them; adding 0 turns -0.0 into 0.0
        inputs = inputs.astype("float32") + np.float32(0)
    rows = np.ascontiguousarray(inputs).reshape(len(examples), -1).view("uint8")
    if remainder := -rows.shape[1] % 4:
        rows = np.pad(rows, [(0, 0), (0, remainder)])
    words = rows.view("uint32")
    # Multilinear hashing. A word's factor does not depend on the count of words.
    factors = np.random.PCG64(0).random_raw(words.shape[1] + 1) | np.uint64(1)
    keys = np.einsum("ij,j->i", words, factors[1:])
    if inputs.ndim > 2:
        keys += examples.step_counts.astype("uint64") * factors[0]
    return keys


def has_few_inputs(keys: Array) -> bool:
    """Return whether `keys` have too few distinct values to keep each in one split."""
    return all(len(np.unique(one)) < MIN_DISTINCT_INPUTS for one in (keys[:1000], keys))


def exclude_inputs(
    examples: Examples, excluded_keys: Array, task: Task, rng: np.random.Generator
) -> Examples | None:
    """Replace each of `examples` whose input is in `excluded_keys` by a draw of `task` from `rng`.

    Returns:
        As many examples, or None if `task` draws no other input.
    """
    count = drawn_count = len(examples)
    accepted: list[Examples] = []
    for _ in range(_MAX_DRAWS):
        is_excluded = np.isin(compute_input_keys(examples), excluded_keys)
        if not (accepted or is_excluded.any()):
            return examples
        accepted.append(examples[~is_excluded])
        if (missing_count := count - (accepted_count := sum(map(len, accepted)))) <= 0:
            break
        draw_count = min(count, ceil(1.2 * missing_count * drawn_count / max(accepted_count, 1)))
        examples, drawn_count = draw_examples(task, rng, draw_count), drawn_count + draw_count
    examples = Examples.concatenate(accepted)
    return examples[np.arange(count) % len(examples)] if len(examples) else None
