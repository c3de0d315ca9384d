"""The base class of the tasks that read two binary operands, one pair of bits per step."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat

from archsweep import Array, Examples, Shapes, Task

from ..common.binary import pack_integers, unpack_integers
from ..common.input_fields import Record, make_integer_type, read_field


class ArithmeticTask(Task):
    """Subclasses set `targets_per_step` and define `apply_operator`."""

    targets_per_step: ClassVar[int]
    """The count of result bits for each bit of an operand."""

    bits: int = Field(12, ge=2, le=4096)
    """Bits of an operand. The most significant is always 0, so that no result overflows."""
    split: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.64, 0.16, 0.2)
    """Fractions of training, validation and test data."""

    @abstractmethod
    def apply_operator(self, left: Array, right: Array) -> Array:
        """Return the results for the operands `left` and `right`, arrays of Python integers."""

    def draw_operands(self, rng: np.random.Generator, count: int) -> Array:
        """Draw the (`count`, bits, 2) bits of pairs of operands from `rng`."""
        inputs = rng.integers(2, size=(count, self.bits, 2), dtype=bool).view(np.uint8)
        inputs[:, -1] = 0
        return inputs

    def shapes(self) -> Shapes:
        return Shapes("bits", features=2, length=self.bits, per_step=self.targets_per_step)

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        inputs = self.draw_operands(rng, count)
        results = self.apply_operator(pack_integers(inputs[..., 0]), pack_integers(inputs[..., 1]))
        return Examples(inputs, unpack_integers(results, self.bits * self.targets_per_step))

    def sized(self, shortest: int, longest: int) -> Self:
        return self.replace(bits=longest)

    def describe(self, example: Examples) -> dict[str, object]:
        left, right = pack_integers(example.inputs[0].T)
        return {"a": left, "b": right, "result": self.decode({}, example.targets[0])}

    def encode(self, record: Record) -> Array:
        operands = [read_field(record, key, make_integer_type(0)) for key in ("a", "b")]
        step_count = max(self.bits, max(operands).bit_length() + 1)
        return unpack_integers(np.array(operands, dtype=object), step_count).T

    def decode(self, record: Record, prediction: Array) -> int:
        return pack_integers(prediction.reshape(1, -1) > 0.5)[0]
