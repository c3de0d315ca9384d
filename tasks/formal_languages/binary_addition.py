"""Add two consecutive binary numbers, least significant bit first.

011+11 and six blanks -> 1001 and the end token, as 6 + 3 = 9.
"""

from archsweep import Array

from .binary_operation import BinaryOperationTask


class BinaryAddition(BinaryOperationTask):
    """The sum of two binary numbers, read one after the other (context-sensitive)."""

    alphabet = "01+"

    def apply_operator(self, left: Array, right: Array) -> Array:
        return left + right
