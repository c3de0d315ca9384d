"""Compute the floor of the square root of a binary number, most significant bit first.

100101 and three blanks -> 110, as 37 -> 6.
"""

from math import isqrt

import numpy as np

from archsweep import Array

from ..common.binary import (
    pack_integers,
    set_leading_bits,
    unpack_integer,
    unpack_integers,
)
from ..common.input_fields import Record, make_integer_type, read_field
from ..common.padding import reverse_rows
from .transduction import TransductionTask


class SquareRoot(TransductionTask):
    """The floor of the square root of a binary number (context-sensitive)."""

    def count_blanks[Length: (int, Array)](self, lengths: Length) -> Length:
        return (lengths + 1) // 2

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        bits = set_leading_bits(self.draw_tokens(rng, lengths), lengths)
        roots = np.vectorize(isqrt, otypes=[object])(pack_integers(bits))
        root_bits = unpack_integers(roots, self.count_blanks(self.width))
        return reverse_rows(bits, lengths), reverse_rows(root_bits, self.count_blanks(lengths))

    def format_record(self, tokens: Array) -> dict[str, object]:
        return {"number": self.decode_tokens(tokens)}

    def parse_record(self, record: Record) -> Array:
        return unpack_integer(read_field(record, "number", make_integer_type(0)))[::-1]

    def decode_tokens(self, tokens: Array) -> int:
        return pack_integers(tokens[None, ::-1])[0]
