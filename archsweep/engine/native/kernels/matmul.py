"""Matrix multiplication, in tiles whose accumulators stay in registers."""

from typing import NamedTuple

from archsweep.engine.native.jit.compiler import kernel
from archsweep.engine.native.jit.values import (
    CPU_FEATURES,
    INT64,
    LANES,
    Int,
    Value,
    Variable,
    load_broadcast,
    load_vector,
    loop_range,
    maximum,
    minimum,
    store_vector,
    switch_cases,
    to_value,
    where,
)
from archsweep.engine.native.kernels.matrices import FLOAT_BYTES, Matrix, pad_to_lanes

_HAS_16_REGISTERS = CPU_FEATURES.get("sse") and LANES < 16  # AVX-512 and other CPUs have 32
_TILE_HEIGHTS = {1: 8, 2: 6, 3: 4} if _HAS_16_REGISTERS else {1: 8, 2: 6, 3: 6, 4: 6}
"""The rows of a tile, by its width in vectors."""
_BLOCK_DEPTH = 64  # rows of the right operand that are reused from the L1 cache
_UNROLL_FACTOR = 4  # where two threads share a core, loop overhead delays the multiplications
_NO_EPILOGUE, _RELU_FORWARD, _RELU_BACKWARD = range(3)


@kernel
def matmul(
    output: Matrix,
    addend: Matrix,
    left: Matrix,
    right: Matrix,
    row_count: Int,
    inner_size: Int,
    relu_address: Int,
) -> None:
    """Set `output` to `addend` + `left` @ `right`.

    Args:
        output: (row_count, output.columns).
        addend: Shaped as `output`, which it may alias.
        left: (row_count, inner_size).
        right: (inner_size, output.columns).
        row_count: The rows to compute.
        inner_size: The length of the contracted axis.
        relu_address: 0, or the address of a ReLU's outputs. If that is `output`, the ReLU is
            applied. Otherwise `output` is their gradient, and is backpropagated through it.
    """
    max_width = max(_TILE_HEIGHTS)
    mode = where(relu_address == output.address, to_value(_RELU_FORWARD, INT64), _RELU_BACKWARD)
    mode = where(relu_address == 0, _NO_EPILOGUE, mode)
    for start in loop_range(maximum(inner_size, 1), _BLOCK_DEPTH):
        depth = minimum(inner_size - start, _BLOCK_DEPTH)
        # After the first block, the partial sums are in `output`.
        partial = Matrix(*[where(start > 0, *pair) for pair in zip(output, addend, strict=True)])
        row_major = [
            matrix._replace(column_stride=1) for matrix in (output, partial, right.view_from(start))
        ]
        block_mode = where(start + depth < inner_size, _NO_EPILOGUE, mode)
        epilogue = _Epilogue(block_mode, relu_address - output.address)
        column = Variable(0)
        for _ in loop_range(output.columns, max_width * LANES):
            panel_output, panel_addend, panel_right = [
                matrix.view_from(0, column.value) for matrix in row_major
            ]
            # Avoid a last panel of one vector, which would stall on its own accumulators.
            remaining = pad_to_lanes(output.columns - column.value) // LANES
            width = where(remaining == max_width + 1, max_width - 1, minimum(remaining, max_width))
            for vector_count in switch_cases(width, _TILE_HEIGHTS):
                operands = panel_output, panel_addend, left.view_from(0, start), panel_right
                _emit_panel(*operands, row_count, depth, vector_count, epilogue)
            column.value += width * LANES


class _Epilogue(NamedTuple):
    """The operation on a tile's accumulators while they are still in registers."""

    mode: Value
    relu_offset: Int
    """Bytes from an element of the output to the same element of the ReLU's outputs."""

    def apply(self, accumulators: list[list[Variable]], output: Matrix) -> None:
        for mode in switch_cases(self.mode, (_RELU_FORWARD, _RELU_BACKWARD)):
            relu_row = output.address + self.relu_offset
            for row in accumulators:
                for index, total in enumerate(row):
                    if mode == _RELU_FORWARD:
                        total.value = maximum(total.value, 0.0)
                    else:
                        is_active = load_vector(relu_row, index * LANES) > 0
                        total.value = where(is_active, total.value, 0.0)
                relu_row += FLOAT_BYTES * output.row_stride


def _emit_panel(
    output: Matrix,
    addend: Matrix,
    left: Matrix,
    right: Matrix,
    row_count: Int,
    depth: Value,
    vector_count: int,
    epilogue: _Epilogue,
) -> None:
    """Emit the tiles of all rows, for `vector_count` vectors of columns."""
    columns, max_height = range(0, vector_count * LANES, LANES), _TILE_HEIGHTS[vector_count]
    # Addresses advance by additions: a tile is too short to hide a multiplication's latency.
    output_row, addend_row, left_row = (Variable(part.address) for part in (output, addend, left))

    def emit_tile(height: int) -> None:
        accumulators = []
        for _ in range(height):
            accumulators.append([Variable(load_vector(addend_row.value, i)) for i in columns])
            addend_row.value += FLOAT_BYTES * addend.row_stride
        left_cursor, right_cursor = Variable(left_row.value), Variable(right.address)

        def emit_loop(iterations: Value, unroll: int, row_stride: Int, column_stride: Int) -> None:
            for _ in loop_range(iterations):
                for k in range(unroll):
                    vectors = [
                        load_vector(right_cursor.value, k * right.row_stride + column)
                        for column in columns
                    ]
                    for i, row in enumerate(accumulators):
                        factor = load_broadcast(
                            left_cursor.value, i * row_stride + k * column_stride
                        )
                        for total, vector in zip(row, vectors, strict=True):
                            total.value += factor * vector
                left_cursor.value += FLOAT_BYTES * unroll * column_stride
                right_cursor.value += FLOAT_BYTES * unroll * right.row_stride

        remaining_depth = depth
        if height == max_height and vector_count > 1:  # other tiles are too rare to unroll
            for is_transposed in switch_cases(minimum(left.column_stride - 1, 1), (0, 1)):
                strides = (1, left.column_stride) if is_transposed else (left.row_stride, 1)
                emit_loop(depth // _UNROLL_FACTOR, _UNROLL_FACTOR, *strides)
            remaining_depth &= _UNROLL_FACTOR - 1
        emit_loop(remaining_depth, 1, left.row_stride, left.column_stride)
        epilogue.apply(accumulators, output._replace(address=output_row.value))
        for row in accumulators:
            for total, column in zip(row, columns, strict=True):
                store_vector(output_row.value, column, total.value)
            output_row.value += FLOAT_BYTES * output.row_stride
        left_row.value += FLOAT_BYTES * height * left.row_stride

    # Several tiles that are one row short are faster than one that is many rows short.
    tile_count = (row_count + (max_height - 1)) // max_height
    full_tile_count = maximum(row_count - tile_count * (max_height - 1), 0)
    for _ in loop_range(full_tile_count):
        emit_tile(max_height)
    remaining_rows = row_count - full_tile_count * max_height
    for start in loop_range(remaining_rows, max_height - 1):
        tile_height = minimum(remaining_rows - start, max_height - 1)
        for height in switch_cases(tile_height, range(1, max_height)):
            emit_tile(height)
