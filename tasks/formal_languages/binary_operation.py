"""The base class of the tasks whose input is two binary numbers with an operator between them."""

from abc import abstractmethod

import numpy as np

from archsweep import Array

from ..common.binary import (
    compute_bit_lengths,
    pack_integers,
    set_leading_bits,
    unpack_integer,
    unpack_integers,
)
from ..common.input_fields import Record, make_integer_type, read_field
from ..common.padding import shift_rows
from .transduction import TransductionTask

OPERATOR_TOKEN = 2


class BinaryOperationTask(TransductionTask):
    """Numbers are least significant bit first. Subclasses define `apply_operator`."""

    class_count = 3
    end_token = 2
    min_valid_length = 3

    @abstractmethod
    def apply_operator(self, left: Array, right: Array) -> Array:
        """Return the results for the operands `left` and `right`, arrays of Python integers."""

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        left_lengths = rng.integers(1, lengths - 1)
        right_lengths = lengths - 1 - left_lengths
        left = set_leading_bits(self.draw_tokens(rng, left_lengths), left_lengths)
        right = set_leading_bits(self.draw_tokens(rng, right_lengths), right_lengths)

        rows = np.arange(len(lengths))
        tokens = left | shift_rows(right, right_lengths, left_lengths + 1, self.width)
        tokens[rows, left_lengths] = OPERATOR_TOKEN

        results = self.apply_operator(pack_integers(left), pack_integers(right))
        targets = unpack_integers(results, self.width)
        targets[rows, np.maximum(compute_bit_lengths(targets), 1)] = self.end_token
        return tokens, targets

    def format_record(self, tokens: Array) -> dict[str, object]:
        (operator_index,) = np.flatnonzero(tokens == OPERATOR_TOKEN)
        left, right = tokens[:operator_index], tokens[operator_index + 1 :]
        return {"a": self.decode_tokens(left), "b": self.decode_tokens(right)}

    def parse_record(self, record: Record) -> Array:
        left, right = (read_field(record, key, make_integer_type(0)) for key in ("a", "b"))
        return np.r_[unpack_integer(left), OPERATOR_TOKEN, unpack_integer(right)]

    def decode_tokens(self, tokens: Array) -> int:
        return pack_integers(tokens[None])[0]
