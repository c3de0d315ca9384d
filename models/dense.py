"""Dense networks, which flatten their input."""

from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from archsweep import Affine, Array, Builder, Dropout, Node, Shapes

from .costs import count_mlp_parameters
from .initializers import draw_glorot_uniform

if TYPE_CHECKING:
    import keras


class Dense(Builder):
    """A stack of dense layers on the flattened input."""

    any_length = False

    hidden: tuple[PositiveInt, ...] = Field((32, 32), max_length=100)
    """The width of each hidden layer."""
    activation: Literal["relu", "tanh", "gelu", "silu", "elu", "sigmoid"] = "relu"
    """The activation of each hidden layer."""
    output_activation: Literal["relu", "sigmoid", "linear"] | None = None
    """By default the outputs are logits. With an activation they are the predictions."""
    dropout: float = Field(0, ge=0, lt=1)
    """The dropout rate after each hidden layer."""

    def build(self, shapes: Shapes) -> keras.Model:
        import keras
        from keras import layers

        inputs = keras.Input(shapes.input_shape)
        x = layers.Reshape((shapes.input_size,))(inputs)
        for width in self.hidden:
            x = layers.Dense(width, self.activation)(x)
            if self.dropout:
                x = layers.Dropout(self.dropout)(x)
        return keras.Model(inputs, layers.Dense(shapes.output_size, self.output_activation)(x))

    def own_activation(self) -> bool:
        return self.output_activation is not None

    def parameters(self, shapes: Shapes) -> int:
        return count_mlp_parameters(self._get_widths(shapes))

    def flops(self, shapes: Shapes, length: float) -> float:
        return 2 * sum(fan_in * fan_out for fan_in, fan_out in pairwise(self._get_widths(shapes)))

    def start(self, shapes: Shapes, rng: np.random.Generator) -> list[Array]:
        """Draw Keras' default initialization from `rng`: Glorot-uniform kernels and zero biases."""
        weights = []
        for fan_in, fan_out in pairwise(self._get_widths(shapes)):
            weights += [draw_glorot_uniform(rng, (fan_in, fan_out)), np.zeros(fan_out)]
        return weights

    def chain(self, shapes: Shapes) -> tuple[Node, ...] | None:
        nodes: list[Node] = []
        for width in self.hidden:
            nodes += [Affine(width, self.activation), Dropout(self.dropout)]
        return (*nodes, Affine(shapes.output_size, self.output_activation or "linear"))

    def template(self) -> Self | None:
        # A padding unit must output 0, and dropout masks would depend on the template's width.
        if self.activation == "sigmoid" or self.dropout:
            return None
        # One more compilation costs more than the arithmetic that finer rounding would save.
        hidden = tuple(max(32, ceil(width / 16) * 16) for width in self.hidden)
        return self.model_copy(update={"hidden": hidden})

    def _get_widths(self, shapes: Shapes) -> list[int]:
        return [shapes.input_size, *self.hidden, shapes.output_size]
