"""Matrices with rows padded to a multiple of LANES: allocation, column sums and transposes."""

from collections.abc import Iterator
from typing import NamedTuple, overload

import numpy as np

from archsweep.core.examples import Array
from archsweep.engine.native.jit.compiler import kernel
from archsweep.engine.native.jit.values import (
    LANES,
    Int,
    Operand,
    Value,
    Variable,
    load_vector,
    loop_range,
    minimum,
    shuffle_lanes,
    store_vector,
    switch_cases,
    to_value,
    where,
)

FLOAT_BYTES = 4
_CACHE_LINE_BYTES = 64
_CACHE_LINE_FLOATS = _CACHE_LINE_BYTES // FLOAT_BYTES


@overload
def pad_to_lanes(columns: int) -> int: ...
@overload
def pad_to_lanes(columns: Value) -> Value: ...
def pad_to_lanes(columns: Int) -> Int:
    """Round `columns` up to a multiple of LANES."""
    return (columns + (LANES - 1)) // LANES * LANES


def compute_row_stride(columns: int) -> int:
    """Return the floats between rows of `columns` values."""
    stride = pad_to_lanes(columns)
    # Rows that are a multiple of 512 bytes apart would map to a few cache sets.
    return stride + _CACHE_LINE_FLOATS if stride % 128 == 0 else stride


def allocate_aligned(count: int) -> Array:
    """Return `count` float32 zeros that start on a cache line."""
    memory = np.zeros(count + _CACHE_LINE_FLOATS, "float32")
    offset = -memory.ctypes.data % _CACHE_LINE_BYTES // FLOAT_BYTES
    return memory[offset : offset + count]


class Matrix(NamedTuple):
    """A strided view of float32 memory. Kernels receive its row count separately."""

    address: Int
    columns: Int
    row_stride: Int
    """In floats. With 0, all rows are the same."""
    column_stride: Int = 1

    @property
    def static_columns(self) -> int:
        """`columns`, outside a kernel."""
        assert isinstance(self.columns, int)
        return self.columns

    def view_transposed(self) -> Matrix:
        """Return a view that is valid only as the left operand of `matmul`."""
        return Matrix(self.address, 0, self.column_stride, self.row_stride)

    def broadcast_row(self) -> Matrix:
        """Return a view whose rows all equal the first."""
        return self._replace(row_stride=0)

    def view_from(self, row: Int, column: Int = 0) -> Matrix:
        """Return a view that starts at `row` and `column`."""
        offset = row * self.row_stride + column * self.column_stride
        return self._replace(address=self.address + FLOAT_BYTES * offset)

    def loop_vectors(self, row_count: Int) -> Iterator[tuple[Value, Value]]:
        """Emit a loop over the (row, column) of each vector in the first `row_count` rows."""
        for row in loop_range(row_count):
            for column in loop_range(self.columns, LANES):
                yield row, column

    def load(self, row: Int, column: Int) -> Value:
        """Load the vector that starts at `row` and `column`."""
        return load_vector(self.address, row * self.row_stride + column)

    def store(self, row: Int, column: Int, vector: Operand) -> None:
        """Store `vector`, starting at `row` and `column`."""
        store_vector(self.address, row * self.row_stride + column, vector)


@kernel
def sum_rows(output: Matrix, source: Matrix, row_count: Int) -> None:
    """Set the first row of `output` to the sum of the first `row_count` rows of `source`."""
    for start in loop_range(source.columns, 4 * LANES):
        remaining_vectors = pad_to_lanes(source.columns - start) // LANES
        for vector_count in switch_cases(minimum(remaining_vectors, 4), range(1, 5)):
            totals = {index * LANES: Variable(to_value(0.0)) for index in range(vector_count)}
            for row in loop_range(row_count):
                for offset, total in totals.items():
                    total.value += source.load(row, start + offset)
            for offset, total in totals.items():
                output.store(0, start + offset, total.value)


@kernel
def transpose(output: Matrix, source: Matrix) -> None:
    """Copy the transpose of `source` to `output`, with both axes zero-padded to LANES."""
    row_count = output.columns
    for row in loop_range(row_count, LANES):
        for column in loop_range(source.columns, LANES):
            block = [
                where(
                    row + i < row_count, source.load(minimum(row + i, row_count - 1), column), 0.0
                )
                for i in range(LANES)
            ]
            # Each round swaps one bit of the row index with that bit of the lane index.
            for bit in (2**n for n in range(LANES.bit_length() - 1)):
                lanes = [lane & ~bit | LANES * bool(lane & bit) for lane in range(LANES)]
                block = [
                    shuffle_lanes(block[i & ~bit], block[i | bit], [n | i & bit for n in lanes])
                    for i in range(LANES)
                ]
            for i, vector in enumerate(block):
                output.store(column + i, row, vector)
