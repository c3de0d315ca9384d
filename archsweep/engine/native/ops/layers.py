"""The kernels of the layers that transform rows independently, or that select rows."""

from operator import rshift
from typing import NamedTuple, Protocol

from archsweep.engine.common.dropout_mask import compute_dropout_mask
from archsweep.engine.native.batches import load_batch_record
from archsweep.engine.native.jit.compiler import Call, kernel
from archsweep.engine.native.jit.values import (
    INT_VECTOR,
    LANES,
    Int,
    Value,
    broadcast,
    load_int64,
    load_vector,
    loop_range,
    store_vector,
    to_value,
    where,
)
from archsweep.engine.native.kernels.functions import apply_activation
from archsweep.engine.native.kernels.matmul import matmul
from archsweep.engine.native.kernels.matrices import Matrix, sum_rows, transpose


class NativeTensor(NamedTuple):
    """The buffers of a layer's input or output."""

    values: Matrix
    gradient: Matrix | None
    """None for the model's input, and in inference."""
    is_per_example: bool = False
    """Whether it has only each sequence's last step."""
    is_relu_output: bool = False
    """If true, the kernel that writes `values` or `gradient` also applies the ReLU."""

    @property
    def relu_address(self) -> Int:
        """The argument of that name for a `matmul` that writes `values` or `gradient`."""
        return self.values.address if self.is_relu_output else 0

    def load_row_count(self) -> Value:
        """Return its rows in the current batch."""
        batch = load_batch_record()
        return batch.output_row_count if self.is_per_example else batch.row_count

    def require_gradient(self) -> Matrix:
        """Return `gradient`, in a backward pass that is known to have one."""
        assert self.gradient is not None
        return self.gradient


class Layer(Protocol):
    """A layer that is bound to its buffers."""

    @property
    def output(self) -> NativeTensor: ...

    def forward(self) -> Call: ...

    def backward(self) -> Call: ...


class Projection(NamedTuple):
    """inputs @ kernel + bias, with the buffers of its backward pass."""

    kernel: Matrix
    kernel_gradient: Matrix
    bias: Matrix
    bias_gradient: Matrix | None
    """None if `bias` is constant zeros."""
    transposed_kernel: Matrix
    """Scratch space."""
    zeros: Matrix

    def forward(
        self, output: Matrix, inputs: Matrix, row_count: Int, inner_size: Int, relu_address: Int = 0
    ) -> None:
        """Project `inputs` into `output`. The other parameters are those of `matmul`."""
        bias = self.bias.broadcast_row()
        matmul(output, bias, inputs, self.kernel, row_count, inner_size, relu_address)

    def compute_weight_gradients(
        self, inputs: Matrix, output_gradient: Matrix, row_count: Int, zero_row_count: Int = 0
    ) -> None:
        """Write the gradients of the kernel and the bias.

        Args:
            inputs: The inputs of the forward pass.
            output_gradient: The gradient of its output.
            row_count: The rows of both.
            zero_row_count: The leading rows of `inputs` that are zero, and can be skipped.
        """
        left = inputs.view_from(zero_row_count).view_transposed()
        right = output_gradient.view_from(zero_row_count)
        inner_size = row_count - zero_row_count
        matmul(self.kernel_gradient, self.zeros, left, right, inputs.columns, inner_size, 0)
        if self.bias_gradient is not None:
            sum_rows(self.bias_gradient, output_gradient, row_count)

    def backward(self, inputs: NativeTensor, output_gradient: Matrix) -> None:
        """Backpropagate `output_gradient` to the weights and, if it needs one, to `inputs`."""
        row_count = inputs.load_row_count()
        self.compute_weight_gradients(inputs.values, output_gradient, row_count)
        if inputs.gradient is not None:
            transpose(self.transposed_kernel, self.kernel)
            operands = inputs.gradient, self.zeros, output_gradient, self.transposed_kernel
            matmul(*operands, inputs.load_row_count(), self.kernel.columns, inputs.relu_address)


@kernel
def gather_inputs(output: Matrix, is_uint8: bool) -> None:
    """Copy the current batch's inputs to `output`, converting them if `is_uint8`.

    The padding columns receive values of the next row, which no `matmul` reads.
    """
    batch = load_batch_record()
    for row, column in output.loop_vectors(batch.row_count):
        offset = load_int64(batch.input_indices, row) * output.columns
        output.store(row, column, load_vector(batch.inputs, offset + column, is_uint8))


class DenseLayer(NamedTuple):
    """A projection and an activation."""

    input: NativeTensor
    output: NativeTensor
    projection: Projection
    activation: str | None
    """None if it is linear, or a ReLU, which is fused into `matmul`."""
    scratch: Matrix
    """The pre-activations, and then the derivatives. Without `activation`, it is the output."""

    @kernel
    def forward(self) -> None:
        inputs, outputs = self.input.values, self.output.values
        row_count, relu_address = self.input.load_row_count(), self.output.relu_address
        self.projection.forward(self.scratch, inputs, row_count, inputs.columns, relu_address)
        if self.activation:
            for index in loop_range(row_count * outputs.row_stride, LANES):
                pre_activation = load_vector(self.scratch.address, index)
                activation, derivative = apply_activation(self.activation, pre_activation)
                store_vector(outputs.address, index, activation)
                if self.output.gradient is not None:
                    store_vector(self.scratch.address, index, derivative)

    @kernel
    def backward(self) -> None:
        gradient = self.output.require_gradient()
        if self.activation:
            for index in loop_range(self.input.load_row_count() * gradient.row_stride, LANES):
                upstream = load_vector(gradient.address, index)
                derivative = load_vector(self.scratch.address, index)
                store_vector(gradient.address, index, upstream * derivative)
        self.projection.backward(self.input, gradient)


class DropoutLayer(NamedTuple):
    """In-place dropout. The backward pass recomputes the mask."""

    output: NativeTensor
    rate: float
    seed: Int

    @kernel
    def forward(self) -> None:
        self._apply_mask(self.output.values)

    @kernel
    def backward(self) -> None:
        if self.output.gradient is not None:
            self._apply_mask(self.output.gradient)

    def _apply_mask(self, matrix: Matrix) -> None:
        seed = broadcast(self.seed, INT_VECTOR)
        step = broadcast(load_batch_record().step, INT_VECTOR)
        for row, column in matrix.loop_vectors(self.output.load_row_count()):
            first_index = broadcast(row * matrix.columns + column, INT_VECTOR)
            counter = first_index + to_value(list(range(LANES)), INT_VECTOR)
            mask = compute_dropout_mask(counter, seed, step, self.rate, rshift)
            scaled = matrix.load(row, column) * (1 / (1 - self.rate))
            matrix.store(row, column, where(mask, scaled, 0))


class LastStepLayer(NamedTuple):
    """Selects the last step of each sequence."""

    input: NativeTensor
    output: NativeTensor

    @kernel
    def forward(self) -> None:
        last_rows, outputs = load_batch_record().last_rows, self.output.values
        for row, column in outputs.loop_vectors(self.output.load_row_count()):
            outputs.store(row, column, self.input.values.load(load_int64(last_rows, row), column))

    @kernel
    def backward(self) -> None:
        last_rows = load_batch_record().last_rows
        gradient, upstream = self.input.require_gradient(), self.output.require_gradient()
        for row, column in gradient.loop_vectors(self.input.load_row_count()):
            gradient.store(row, column, 0.0)
        for row, column in gradient.loop_vectors(self.output.load_row_count()):
            gradient.store(load_int64(last_rows, row), column, upstream.load(row, column))
