"""The base class of the tasks on bracketed expressions mod 5."""

import numpy as np

from archsweep import Array, InputError

from ..common.input_fields import Record
from ..common.tokens import TokenTask

MODULUS = 5
ALPHABET_PREFIX = "01234()+-"  # a subclass that multiplies must append * next
OPEN_TOKEN, CLOSE_TOKEN, PLUS_TOKEN, MINUS_TOKEN = range(5, 9)


class BracketedExpressionTask(TokenTask):
    """An expression is d, -d, (d), (-d) or (left operator right), for a digit d."""

    class_count = MODULUS

    def draw_expressions(
        self, rng: np.random.Generator, lengths: Array, operator_count: int
    ) -> tuple[Array, Array]:
        """Draw expressions, and return their (N, width) tokens and (N,) values.

        Args:
            rng: The source of randomness.
            lengths: (N,) counts of tokens.
            operator_count: 2 for + and -, or 3 for +, - and *.
        """
        tokens = np.zeros(len(lengths) * self.width, np.uint8)
        starts = np.arange(len(lengths)) * self.width
        values = _write_subexpressions(rng, tokens, starts, lengths, operator_count)
        return tokens.reshape(-1, self.width), values

    def parse_record(self, record: Record) -> Array:
        tokens = super().parse_record(record)
        depths = np.cumsum((tokens == OPEN_TOKEN).astype(int) - (tokens == CLOSE_TOKEN))
        if depths.min() < 0 or depths[-1]:
            raise InputError(f"{self.input_field}: the brackets do not match")
        return tokens


def _write_subexpressions(
    rng: np.random.Generator, tokens: Array, starts: Array, lengths: Array, operator_count: int
) -> Array:
    """Write expressions of `lengths` at `starts` in the flat array `tokens`. Return their values.

    One call handles all the subexpressions of one depth, so the recursion is vectorized.
    """
    has_brackets = lengths >= 3
    tokens[starts[has_brackets]] = OPEN_TOKEN
    tokens[(starts + lengths - 1)[has_brackets]] = CLOSE_TOKEN
    values = rng.integers(MODULUS, size=len(starts), dtype=np.int8)

    leaves = np.flatnonzero(lengths < 5)
    leaf_starts = (starts + has_brackets)[leaves]
    is_negative = lengths[leaves] % 2 == 0
    tokens[leaf_starts] = MINUS_TOKEN  # the digit overwrites it, unless the leaf is negative
    tokens[leaf_starts + is_negative] = values[leaves]
    values[leaves[is_negative]] *= -1

    branches = np.flatnonzero(lengths >= 5)
    if len(branches):
        left_starts = starts[branches] + 1
        operand_lengths = lengths[branches] - 3  # both operands, without brackets and operator
        left_lengths = rng.integers(1, operand_lengths)
        operators = rng.integers(operator_count, size=len(branches))
        tokens[left_starts + left_lengths] = PLUS_TOKEN + operators
        child_starts = np.r_[left_starts, left_starts + left_lengths + 1]
        child_lengths = np.r_[left_lengths, operand_lengths - left_lengths]
        child_values = _write_subexpressions(
            rng, tokens, child_starts, child_lengths, operator_count
        )
        left, right = np.split(child_values, 2)
        values[branches] = np.choose(operators, [left + right, left - right, left * right])
    return values % MODULUS
