"""Stacks of GRU, LSTM or plain RNN layers.

The GRU's defaults are those of M. Agrawal and I. Agrawal, "Finding the Optimal Neural Network
Architecture for the Efficient Prediction of Cycle Structure in Generated Swap Permutations".
"""

from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from archsweep import Affine, Array, Dropout, Node, Recurrence, Shapes

from . import cells
from .initializers import draw_glorot_uniform, draw_orthogonal
from .sequences import SequenceBuilder, count_steps, select_output_steps

if TYPE_CHECKING:
    import keras
    from keras import KerasTensor


class Recurrent(SequenceBuilder):
    """A stack of recurrent layers. Subclasses set `cell`."""

    one_hot_indices = False  # the published GRU takes indices as numeric features

    cell: ClassVar[cells.CellClass]
    """A class of `cells`. Its name is that of the equivalent Keras layer."""

    layers: int = Field(1, ge=1, le=100)
    """The count of recurrent layers."""
    units: PositiveInt = 64
    """The width of each recurrent layer."""
    embedding: int = Field(16, ge=0)
    """The width of a linear layer before the recurrent layers, or 0 for none."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """The dropout rate between recurrent layers."""
    init: Literal["torch", "keras"] = "torch"
    """The library whose default weight initialization to use."""
    residual: bool = False
    """From the second layer on, add each layer's input to its output and normalize the sum."""

    def answers(self, x: KerasTensor, mask: KerasTensor, shapes: Shapes) -> KerasTensor:
        from keras import layers

        layer_class = getattr(layers, self.cell.__name__)
        if self.embedding:
            x = self._create_dense_layer(shapes.features, self.embedding)(x)
        for index in range(self.layers):
            layer_input = layers.Dropout(self.dropout)(x) if index and self.dropout else x
            layer = layer_class(self.units, return_sequences=True, **self.cell_settings())
            hidden = layer(layer_input, mask=mask)
            x = layers.LayerNormalization()(x + hidden) if index and self.residual else hidden
        readout = self._create_dense_layer(self.units, shapes.outputs)
        return readout(select_output_steps(x, mask, shapes))

    def parameters(self, shapes: Shapes) -> int:
        input_rows = (self.embedding or shapes.features) + (self.layers - 1) * self.units
        recurrent_and_bias_rows = self.layers * (self.units + self.cell.biases)
        recurrent = (input_rows + recurrent_and_bias_rows) * self.cell.gates * self.units
        normalization = 2 * self.units * (self.layers - 1) if self.residual else 0
        embedding = (shapes.features + 1) * self.embedding
        readout = (self.units + 1) * shapes.outputs
        return embedding + recurrent + normalization + readout

    def flops(self, shapes: Shapes, length: float) -> float:
        return 2 * self.parameters(shapes) * count_steps(shapes, length)

    def chain(self, shapes: Shapes) -> tuple[Node, ...] | None:
        if self.residual:
            return None
        nodes: list[Node] = [Affine(self.embedding)] if self.embedding else []
        for index in range(self.layers):
            if index:
                nodes.append(Dropout(self.dropout))
            nodes.append(Recurrence(self.cell, self.units))
        return (*nodes, Affine(shapes.outputs))

    def start(self, shapes: Shapes, rng: np.random.Generator) -> list[Array] | None:
        """Draw weights from `rng`, with the distributions of the Keras model's initializers."""
        if (nodes := self.chain(shapes)) is None:
            return None
        weights, fan_in = [], shapes.features
        for node in nodes:
            if isinstance(node, Dropout):
                continue
            if isinstance(node, Recurrence):
                weights += self._draw_recurrent_weights(rng, fan_in, node.width)
            else:
                weights += self._draw_dense_weights(rng, fan_in, node.width)
            fan_in = node.width
        return weights

    def packed(self, shapes: Shapes) -> keras.Model | None:
        from keras import layers

        from .layers.packed import PackedStack

        dropout = layers.Dropout(self.dropout)
        cell_class = getattr(layers, f"{self.cell.__name__}Cell")
        stack, width = [], shapes.features
        if self.embedding:
            stack.append((self._create_dense_layer(width, self.embedding), width))
            width = self.embedding
        for index in range(self.layers):
            stack.append((cell_class(self.units, **self.cell_settings()), width))
            width = self.units
            if index and self.residual:
                stack.append((layers.LayerNormalization(), width))
        stack.append((self._create_dense_layer(width, shapes.outputs), width))
        return PackedStack(self.cell, dropout, stack)

    def _draw_dense_weights(self, rng: np.random.Generator, fan_in: int, width: int) -> list[Array]:
        if self.init == "torch":
            bound = fan_in**-0.5
            return [rng.uniform(-bound, bound, shape) for shape in [(fan_in, width), (width,)]]
        return [draw_glorot_uniform(rng, (fan_in, width)), np.zeros(width)]

    def _draw_recurrent_weights(
        self, rng: np.random.Generator, fan_in: int, units: int
    ) -> list[Array]:
        column_count = self.cell.gates * units
        kernel_shape, recurrent_shape = (fan_in, column_count), (units, column_count)
        bias_shape = (2, column_count) if self.cell.biases == 2 else (column_count,)
        if self.init == "torch":
            bound = units**-0.5
            weight_shapes = kernel_shape, recurrent_shape, bias_shape
            return [rng.uniform(-bound, bound, shape) for shape in weight_shapes]
        bias = np.zeros(bias_shape)
        if self.cell is cells.LSTM:
            bias[units : 2 * units] = 1  # the forget gate
        return [draw_glorot_uniform(rng, kernel_shape), draw_orthogonal(rng, recurrent_shape), bias]

    def _create_dense_layer(self, fan_in: int, width: int) -> keras.layers.Dense:
        from keras import layers

        return layers.Dense(width, **self._create_initializers(fan_in, "kernel", "bias"))

    def cell_settings(self) -> dict[str, object]:
        """Return the keyword arguments that Keras' recurrent layer and its cell both accept."""
        return self._create_initializers(self.units, "kernel", "recurrent", "bias")

    def _create_initializers(self, fan_in: int, *weight_names: str) -> dict[str, object]:
        from keras.initializers import RandomUniform

        if self.init == "keras":
            return {}
        bound = fan_in**-0.5
        # One instance for each weight: a shared initializer would return the same values.
        return {f"{name}_initializer": RandomUniform(-bound, bound) for name in weight_names}


class GRU(Recurrent, inherit_description=True):
    """A stack of GRU layers."""

    cell = cells.GRU


class LSTM(Recurrent, inherit_description=True):
    """A stack of LSTM layers."""

    cell = cells.LSTM

    def cell_settings(self) -> dict[str, object]:
        return super().cell_settings() | {"unit_forget_bias": self.init == "keras"}


class RNN(Recurrent, inherit_description=True):
    """A stack of plain tanh RNN layers."""

    cell = cells.SimpleRNN
