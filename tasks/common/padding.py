"""Operations on rows of different lengths in one zero-padded array."""

import numpy as np

from archsweep import Array


def make_length_mask(lengths: Array, width: int) -> Array:
    """Return (N, `width`) booleans that are True on the first `lengths` steps of each row."""
    return np.arange(width, dtype=np.int32) < lengths.astype(np.int32)[:, None]


def make_range_mask(offsets: Array, lengths: Array, width: int) -> Array:
    """Return (N, `width`) booleans that are True on `lengths` steps from `offsets` on."""
    return make_length_mask(offsets + lengths, width) & ~make_length_mask(offsets, width)


def shift_rows(rows: Array, lengths: Array, offsets: Array, width: int) -> Array:
    """Return (N, `width`) zeros with the first `lengths` values of `rows` copied to `offsets`."""
    shifted = np.zeros((len(rows), width), rows.dtype)
    source_mask = make_length_mask(lengths, rows.shape[1])
    shifted[make_range_mask(offsets, lengths, width)] = rows[source_mask]
    return shifted


def reverse_rows(rows: Array, lengths: Array) -> Array:
    """Return the first `lengths` values of `rows` in reverse order, padded with zeros."""
    mask = make_length_mask(lengths, rows.shape[1])
    reversed_rows = np.zeros_like(rows)
    reversed_rows[mask] = rows[:, ::-1][mask[:, ::-1]]
    return reversed_rows
