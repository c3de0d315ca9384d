"""Solve an equation mod 5 for x.

((1-x)+4)=2 -> 3.
"""

import numpy as np

from archsweep import Array

from ..common.padding import make_length_mask
from .brackets import (
    ALPHABET_PREFIX,
    MODULUS,
    BracketedExpressionTask,
)


class SolveEquation(BracketedExpressionTask):
    """The one unknown in an equation mod 5 of + and - (context-free)."""

    alphabet = ALPHABET_PREFIX + "x="
    input_field = "equation"
    input_pattern = r"(?=[^x]*x[^x]*$)[-(]*[\dx]\)*([-+][-(]*[\dx]\)*)*=\d"
    input_description = "an equation with one x, such as ((1-x)+4)=2"
    min_valid_length = 3

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        expression_lengths = lengths - 2  # without = and the right-hand side
        tokens, values = self.draw_expressions(rng, expression_lengths, operator_count=2)

        # Replace a uniformly chosen digit by x. Its coefficient is 1 or -1, so x is unique.
        is_digit = (tokens < MODULUS) & make_length_mask(expression_lengths, self.width)
        digit_counts = is_digit.cumsum(axis=1, dtype=np.int16)
        digit_indices = rng.integers(digit_counts[:, -1])
        variable_indices = (digit_counts > digit_indices[:, None]).argmax(axis=1)
        rows = np.arange(len(tokens))
        targets = tokens[rows, variable_indices]
        tokens[rows, variable_indices] = self.alphabet.index("x")

        tokens[rows, expression_lengths] = self.alphabet.index("=")
        tokens[rows, expression_lengths + 1] = values
        return tokens, targets
