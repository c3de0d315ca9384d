"""The product of two binary numbers that are written in a row, least significant bit first.

011*11 and six blanks -> 01001 and the end symbol, as 6 * 3 = 18.
"""

from archsweep import Array
from archsweep_tasks.formal_languages.operands import Operands


class BinaryMultiplication(Operands):
    """The product of two binary numbers, read one after the other (context-sensitive)."""

    alphabet = "01*"

    def compute(self, a: Array, b: Array) -> Array:
        return a * b
