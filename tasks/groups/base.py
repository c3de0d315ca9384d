"""The base class of the word problems: multiply a sequence of a finite group's elements."""

from abc import abstractmethod
from dataclasses import replace
from functools import cache

import numpy as np

from archsweep import Array, Examples, Shapes

from ..common.input_fields import (
    Record,
    make_integer_type,
    make_nonempty_list_type,
    read_field,
)
from ..common.padding import make_length_mask
from ..common.tokens import TokenTask


class WordProblemTask(TokenTask):
    """Subclasses set `class_count` to the group's order and define `get_cayley_table`.

    A token is the index of an element. Element 0 is the identity.
    """

    running: bool = True
    """Predict the prefix product at every step. If false, only the product of the entire word."""

    @abstractmethod
    def get_cayley_table(self) -> Array:
        """Return the table whose entry (i, j) is the index of the product of elements i and j."""

    @property
    def feature_count(self) -> int:
        return self.class_count

    def shapes(self) -> Shapes:
        shapes = super().shapes()
        return replace(shapes, kind="symbols", per_step=1) if self.running else shapes

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        words = self.draw_tokens(rng, lengths, self.class_count)
        table = self.get_cayley_table()
        products = words.T.copy()  # (steps, N); the padding is the identity
        for step in range(1, self.width):
            products[step] = table[products[step - 1], products[step]]
        if self.running:
            return words, products.T * make_length_mask(lengths, self.width)
        return words, products[-1]

    def build_examples(self, tokens: Array, targets: Array, lengths: Array) -> Examples:
        target_mask = make_length_mask(lengths, self.width) if self.running else None
        return replace(super().build_examples(tokens, targets, lengths), target_mask=target_mask)

    def format_record(self, tokens: Array) -> dict[str, object]:
        return {"word": tokens.tolist()}

    def parse_record(self, record: Record) -> Array:
        element_type = make_integer_type(0, self.class_count - 1)
        return np.array(read_field(record, "word", make_nonempty_list_type(element_type)))

    def decode(self, record: Record, prediction: Array) -> int:
        if self.running:
            return int(prediction[len(read_field(record, "word", list)) - 1])
        return int(prediction.item())


@cache
def build_cayley_table(permutations: tuple[tuple[int, ...], ...]) -> Array:
    """Return the Cayley table of the group `permutations`. The row is applied before the column."""
    indices = {permutation: index for index, permutation in enumerate(permutations)}
    table = np.zeros((len(permutations), len(permutations)), np.uint8)
    for row, first in enumerate(permutations):
        table[row] = [indices[tuple(second[item] for item in first)] for second in permutations]
    return table
