"""Conversion between integers of any size and rows of bits, least significant bit first."""

import numpy as np

from archsweep import Array

WORD_BITS = 64


def pack_integers(bits: Array) -> Array:
    """Convert (N, width) `bits` to (N,) Python integers, which cannot overflow."""
    row_count, width = bits.shape
    shifts = _get_word_shifts(width)
    padded = np.zeros((row_count, len(shifts) * WORD_BITS), np.uint8)
    padded[:, :width] = bits
    words = np.packbits(padded, axis=1, bitorder="little").view("<u8").astype(object)
    return (words << shifts).sum(axis=1)


def unpack_integers(integers: Array, width: int) -> Array:
    """Convert (N,) Python `integers` to (N, `width`) bits."""
    words = ((integers[:, None] >> _get_word_shifts(width)) & (2**WORD_BITS - 1)).astype("<u8")
    return np.unpackbits(words.view(np.uint8), axis=1, count=width, bitorder="little")


def unpack_integer(integer: int) -> Array:
    """Return the bits of `integer` without leading zeros. The integer 0 has one bit."""
    return unpack_integers(np.array([integer], dtype=object), max(integer.bit_length(), 1))[0]


def compute_bit_lengths(bits: Array) -> Array:
    """Return the (N,) `int.bit_length` of each row of (N, width) `bits`."""
    return (bits.shape[1] - bits[:, ::-1].argmax(axis=1)) * bits.any(axis=1)


def set_leading_bits(bits: Array, lengths: Array) -> Array:
    """Set bit `lengths` - 1 of each row of `bits` in place, and return `bits`.

    The rows then have no leading zeros, as in `unpack_integer`. A row of length 1 may remain 0.
    """
    bits[np.arange(len(bits)), lengths - 1] |= lengths > 1
    return bits


def _get_word_shifts(width: int) -> Array:
    return np.arange(0, width, WORD_BITS).astype(object)
