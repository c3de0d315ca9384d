"""A graph's weights, their gradients and Adam's moments, in one padded allocation."""

from typing import NamedTuple

import numpy as np

from archsweep.core.examples import Array
from archsweep.core.graph import Affine, Dropout, Graph
from archsweep.engine.native.kernels.matrices import (
    FLOAT_BYTES,
    Matrix,
    allocate_aligned,
    compute_row_stride,
    pad_to_lanes,
)

_BUFFER_GAP = 48  # floats between the four buffers, so that they map to different cache sets


class Parameter(NamedTuple):
    """One weight matrix and its gradient."""

    values: Matrix
    gradient: Matrix


class _Block(NamedTuple):
    """The location of one Keras weight. Each gate's `units` columns are padded to LANES."""

    offset: int
    rows: int
    gates: int
    units: int

    @property
    def columns(self) -> int:
        return (self.gates - 1) * pad_to_lanes(self.units) + self.units

    @property
    def row_stride(self) -> int:
        return compute_row_stride(self.columns)


class Weights:
    """The weights of `graph` on inputs of `features` values, starting as `initial_weights`.

    Padding is zero and receives no gradient, so it stays zero.
    """

    def __init__(self, graph: Graph, features: int, initial_weights: list[Array]) -> None:
        self._blocks: list[_Block] = []
        self.size = 0
        for node in graph:
            if isinstance(node, Dropout):
                continue
            if isinstance(node, Affine):
                row_counts, gates = [features, 1], 1
            else:
                row_counts, gates = [features, node.width, node.cell.biases], node.cell.gates
            features = node.width
            for rows in row_counts:
                block = _Block(self.size, rows, gates, node.width)
                self._blocks.append(block)
                self.size += rows * block.row_stride
        self.shapes = [weight.shape for weight in initial_weights]
        expected = [(block.rows, block.gates * block.units) for block in self._blocks]
        if [(1, *shape)[-2:] for shape in self.shapes] != expected:
            raise ValueError(
                f"expected start() to return shapes {expected}, received {self.shapes}"
            )
        self._buffers = allocate_aligned(4 * (self.size + _BUFFER_GAP)).reshape(4, -1)
        self.addresses = [buffer.ctypes.data for buffer in self._buffers]
        """Of the values, the gradients, the first moments and the second moments."""
        self.values = self._buffers[0, : self.size]
        for view, weight in zip(self._create_views(self.values), initial_weights, strict=True):
            view[...] = weight.reshape(view.shape)

    def list_parameters(self) -> list[Parameter]:
        """Return each weight with its gradient, in the Keras model's order."""
        parameters = []
        for block in self._blocks:
            values, gradient = (
                Matrix(address + FLOAT_BYTES * block.offset, block.columns, block.row_stride)
                for address in self.addresses[:2]
            )
            parameters.append(Parameter(values, gradient))
        return parameters

    def to_keras_weights(self, values: Array) -> list[Array]:
        """Convert `values`, a copy of `self.values`, to the Keras model's unpadded weights."""
        views = self._create_views(values)
        return [view.reshape(shape) for view, shape in zip(views, self.shapes, strict=True)]

    def _create_views(self, values: Array) -> list[Array]:
        """Return a (rows, gates, units) view of `values` for each block."""
        views: list[Array] = []
        for block in self._blocks:
            shape = block.rows, block.gates, block.units
            strides = [FLOAT_BYTES * n for n in (block.row_stride, pad_to_lanes(block.units), 1)]
            views.append(np.ndarray(shape, "float32", values, FLOAT_BYTES * block.offset, strides))
        return views
