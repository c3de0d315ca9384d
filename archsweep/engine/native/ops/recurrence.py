"""The kernels of a recurrent layer, for any cell. Each gate is padded to a multiple of LANES."""

from typing import NamedTuple

from archsweep.core.graph import Cell
from archsweep.engine.native.batches import load_batch_record
from archsweep.engine.native.jit.compiler import kernel
from archsweep.engine.native.jit.values import Value, Variable, load_int64, loop_range, where
from archsweep.engine.native.kernels.functions import tanh
from archsweep.engine.native.kernels.matmul import matmul
from archsweep.engine.native.kernels.matrices import Matrix, pad_to_lanes, transpose
from archsweep.engine.native.ops.layers import NativeTensor, Projection


class RecurrentLayer(NamedTuple):
    """Scans `cell` over the steps of a batch."""

    cell: Cell
    input: NativeTensor
    output: NativeTensor
    input_projection: Projection
    state_projection: Projection
    input_gates: Matrix
    """The projected input of all rows, and later its gradient."""
    state_gates: Matrix
    """The projected state of one step, and later its gradient for all rows."""
    states: tuple[Matrix, ...]
    """The state before each row, with capacity for one more step."""
    saved: tuple[Matrix, ...]
    """The activations that the cell's backward step needs. Empty in inference."""
    state_gradients: tuple[Matrix, ...]
    """The gradient of each sequence's state."""

    @kernel
    def forward(self) -> None:
        batch, inputs, outputs = load_batch_record(), self.input.values, self.output.values
        self.input_projection.forward(self.input_gates, inputs, batch.row_count, inputs.columns)
        self._zero_first_step(self.states)
        next_row = Variable(0)
        for step in loop_range(batch.max_length):
            first_row, row_count = next_row.value, load_int64(batch.step_row_counts, step)
            inner_size = where(step > 0, outputs.columns, 0)  # the initial state is zero
            hidden = self.states[0].view_from(first_row)
            self.state_projection.forward(self.state_gates, hidden, row_count, inner_size)
            for sequence, column in outputs.loop_vectors(row_count):
                row, gate_columns = first_row + sequence, self._get_gate_columns(column)
                input_gates = [self.input_gates.load(row, gate) for gate in gate_columns]
                state_gates = [self.state_gates.load(sequence, gate) for gate in gate_columns]
                state = [matrix.load(row, column) for matrix in self.states]
                state, saved = self.cell.forward(input_gates, state_gates, state, tanh)
                outputs.store(row, column, state[0])
                # The next step overwrites the states of the sequences that end here.
                for matrix, vector in zip(self.states, state, strict=True):
                    matrix.store(row + row_count, column, vector)
                for matrix, vector in zip(self.saved, saved, strict=False):
                    matrix.store(row, column, vector)
            next_row.value += row_count

    @kernel
    def backward(self) -> None:
        batch, projection = load_batch_record(), self.state_projection
        input_gate_gradients = self.input_gates
        # For most cells, the two gradients are equal.
        state_gate_gradients = self.state_gates if self.cell.own_products else self.input_gates
        transpose(projection.transposed_kernel, projection.kernel)
        self._zero_first_step(self.state_gradients)
        remaining_rows = Variable(batch.row_count)
        for reverse_step in loop_range(batch.max_length):
            row_count = load_int64(batch.step_row_counts, batch.max_length - 1 - reverse_step)
            first_row = remaining_rows.value = remaining_rows.value - row_count
            for sequence, column in self.output.values.loop_vectors(row_count):
                row = first_row + sequence
                upstream = [matrix.load(sequence, column) for matrix in self.state_gradients]
                upstream[0] += self.output.require_gradient().load(row, column)
                saved = [matrix.load(row, column) for matrix in self.saved]
                state = [matrix.load(row, column) for matrix in self.states]
                *gate_gradients, state_gradients = self.cell.backward(saved, state, upstream)
                for gate, input_gradient, state_gradient in zip(
                    self._get_gate_columns(column), *gate_gradients, strict=True
                ):
                    input_gate_gradients.store(row, gate, input_gradient)
                    state_gate_gradients.store(row, gate, state_gradient)
                for matrix, vector in zip(self.state_gradients, state_gradients, strict=True):
                    matrix.store(sequence, column, vector)
            hidden_gradient = self.state_gradients[0]
            propagated_rows = where(first_row > 0, row_count, 0)  # none before the first step
            matmul(
                hidden_gradient,
                hidden_gradient,
                state_gate_gradients.view_from(first_row),
                projection.transposed_kernel,
                propagated_rows,
                state_gate_gradients.columns,
                0,
            )
        sequence_count = load_int64(batch.step_row_counts)
        projection.compute_weight_gradients(
            self.states[0], state_gate_gradients, batch.row_count, zero_row_count=sequence_count
        )
        self.input_projection.backward(self.input, input_gate_gradients)

    def _get_gate_columns(self, column: Value) -> list[Value]:
        units = self.output.values.columns
        return [gate * pad_to_lanes(units) + column for gate in range(self.cell.gates)]

    def _zero_first_step(self, matrices: tuple[Matrix, ...]) -> None:
        sequence_count = load_int64(load_batch_record().step_row_counts)
        for sequence, column in self.output.values.loop_vectors(sequence_count):
            for matrix in matrices:
                matrix.store(sequence, column, 0.0)
