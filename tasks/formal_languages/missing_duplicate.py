"""Recover the masked bit of a duplicated string.

0110?1 is 011 twice -> 1.
"""

import numpy as np

from archsweep import Array, InputError

from ..common.input_fields import Record
from ..common.padding import shift_rows
from ..common.tokens import TokenTask


class MissingDuplicate(TokenTask):
    """The one masked bit of a duplicated string (context-sensitive)."""

    alphabet = "01?"
    input_pattern = r"(?=(..)+$)[01]*\?[01]*"
    input_description = "an even number of symbols, with one ?"
    min_valid_length = 2
    length_stride = 2

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        half_lengths = lengths // 2
        bits = self.draw_tokens(rng, half_lengths)
        tokens = bits | shift_rows(bits, half_lengths, offsets=half_lengths, width=self.width)
        rows, masked_indices = np.arange(len(tokens)), rng.integers(lengths)
        targets = tokens[rows, masked_indices]
        tokens[rows, masked_indices] = self.alphabet.index("?")
        return tokens, targets

    def parse_record(self, record: Record) -> Array:
        tokens = super().parse_record(record)
        first_half, second_half = np.split(tokens, 2)
        if (first_half != second_half).sum() > 1:
            raise InputError(f"{self.input_field}: the two halves must differ only at the ?")
        return tokens
