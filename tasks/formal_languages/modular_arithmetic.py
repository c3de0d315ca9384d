"""Evaluate an expression mod 5, with the usual operator precedence.

1+2*4-3 is 6 -> 1.
"""

import numpy as np

from archsweep import Array

from ..common.tokens import TokenTask

MODULUS = 5
PLUS_TOKEN, MINUS_TOKEN, TIMES_TOKEN = range(5, 8)


class ModularArithmetic(TokenTask):
    """The value mod 5 of an expression in +, - and * (regular)."""

    alphabet = "01234+-*"
    class_count = MODULUS
    input_field = "expression"
    input_pattern = r"\d([-+*]\d)*"
    input_description = "digits with one operator between them"
    length_stride = 2

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        tokens = self.draw_tokens(rng, lengths, MODULUS)
        # The padding becomes +0+0..., which does not change the value.
        tokens[:, 1::2] = PLUS_TOKEN + self.draw_tokens(rng, lengths, 3)[:, 1::2]
        totals, terms = np.zeros(len(tokens), int), tokens[:, 0].astype(int)
        for operators, digits in zip(tokens.T[1::2], tokens.T[2::2].astype(int), strict=True):
            is_product = operators == TIMES_TOKEN
            totals += terms * ~is_product
            signs = np.where(operators == MINUS_TOKEN, -1, 1)
            terms = np.where(is_product, terms, signs) * digits % MODULUS
        return tokens, (totals + terms) % MODULUS
