"""A task and a model: decide whether a bit string has more ones than zeros. 1 0 1 -> 1."""

from typing import TYPE_CHECKING, Self

import numpy as np

from archsweep import Builder, Examples, Shapes, Task

if TYPE_CHECKING:
    import keras


class Majority(Task):
    """Whether a bit string has more ones than zeros."""

    min_length: int = 1
    """Minimum count of bits."""
    max_length: int = 15
    """Maximum count of bits."""

    def shapes(self) -> Shapes:
        return Shapes("label", features=1, length=self.max_length)

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        lengths = rng.integers(self.min_length, self.max_length + 1, count)
        signs = rng.choice([-1, 1], (count, self.max_length))
        signs *= np.arange(self.max_length) < lengths[:, None]  # padding is zeros
        labels = (signs.sum(axis=1) > 0).astype("uint8")
        return Examples(signs[..., None], labels, lengths, fields={"length": lengths})

    def sized(self, shortest: int, longest: int) -> Self:
        return self.replace(min_length=shortest, max_length=longest)


class MeanPool(Builder):
    """A dense layer on each step, and the mean over the steps."""

    units: int = 8
    """Width of the dense layer."""

    def build(self, shapes: Shapes) -> keras.Model:
        import keras  # imported here, so that planning does not load it

        inputs = keras.Input((None, shapes.features))
        mask = keras.Input((None,), dtype="bool")
        hidden = keras.layers.Dense(self.units, "tanh")(inputs)
        mean = keras.layers.GlobalAveragePooling1D()(hidden, mask=mask)
        return keras.Model([inputs, mask], keras.layers.Dense(shapes.outputs)(mean))
