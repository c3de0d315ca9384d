"""Evaluate a bracketed expression mod 5.

((1+2)*(-4)) is -12 -> 3.
"""

import numpy as np

from archsweep import Array

from .brackets import ALPHABET_PREFIX, BracketedExpressionTask


class ModularArithmeticBrackets(BracketedExpressionTask):
    """The value mod 5 of a bracketed expression in +, - and * (context-free)."""

    alphabet = ALPHABET_PREFIX + "*"
    input_field = "expression"
    input_pattern = r"[-(]*\d\)*([-+*][-(]*\d\)*)*"
    input_description = "an expression such as ((1+2)*-4)"

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        return self.draw_expressions(rng, lengths, operator_count=3)
