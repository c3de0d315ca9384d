"""The equivalent of a recurrent stack that reads packed lanes."""

import keras
from keras import layers, ops

from archsweep import Tensor

from ..cells import CellClass
from .scan import scan_lanes


class PackedStack(keras.Model):
    """[(steps, lanes, features), (steps, lanes) positions] -> (steps, lanes, outputs).

    Args:
        cell: The formulas of one recurrent step.
        dropout: The layer to apply between recurrent layers.
        stack: Each unbuilt layer with its input width, in the order of the unpacked model. A
            recurrent layer is a Keras cell, which only holds the weights.
    """

    def __init__(
        self, cell: CellClass, dropout: layers.Dropout, stack: list[tuple[layers.Layer, int]]
    ) -> None:
        super().__init__()
        self.dropout, self.cell = dropout, cell
        for layer, input_width in stack:
            layer.build((None, input_width))
        self.stack = [layer for layer, _ in stack]
        self.built = True

    def call(self, inputs: list[Tensor], training: bool = False) -> Tensor:
        x, positions = inputs
        residual = None  # the input of the last recurrent layer
        for layer in self.stack:
            if isinstance(layer, layers.Dense | layers.LayerNormalization):
                layer_input = x + residual if isinstance(layer, layers.LayerNormalization) else x
                rows = layer(ops.reshape(layer_input, (-1, x.shape[-1])))
                x = ops.reshape(rows, (*positions.shape, -1))
                continue
            layer_input = x if residual is None else self.dropout(x, training=training)
            weights = layer.kernel, layer.recurrent_kernel, layer.bias
            residual, x = x, scan_lanes(self.cell, layer_input, positions, *weights)
        return x
