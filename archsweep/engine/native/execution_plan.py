"""Converts a graph and its weights to the kernel calls that train it or run inference."""

from collections.abc import Hashable, Iterator
from typing import cast

from archsweep.core.examples import Array
from archsweep.core.graph import Affine, Dropout, Recurrence, is_recurrent
from archsweep.core.trial import Trial, create_rng
from archsweep.engine.native.batches import BatchSpec
from archsweep.engine.native.jit.compiler import Call, CallList
from archsweep.engine.native.kernels.matrices import (
    Matrix,
    allocate_aligned,
    compute_row_stride,
    pad_to_lanes,
)
from archsweep.engine.native.ops.adam import Adam
from archsweep.engine.native.ops.layers import (
    DenseLayer,
    DropoutLayer,
    LastStepLayer,
    Layer,
    NativeTensor,
    Projection,
    gather_inputs,
)
from archsweep.engine.native.ops.losses import Loss
from archsweep.engine.native.ops.recurrence import RecurrentLayer
from archsweep.engine.native.weights import Parameter, Weights
from archsweep.engine.selection import select_engine

_OPTIMIZER_DEFAULTS: dict[object, dict[str, object]] = {
    "AdamW": {"weight_decay": 0.004},
    "torch_adam": {"epsilon": 1e-8},
}


class ExecutionPlan:
    """The `calls` for one batch, and their buffers. Layers share buffers to save cache.

    Args:
        trial: Supplies the graph, the loss, the optimizer and the dropout seeds.
        weights: The graph's weights.
        spec: The sizes and dtypes of the batches.
        is_training: Whether to update `weights`, rather than write predictions.
    """

    def __init__(self, trial: Trial, weights: Weights, spec: BatchSpec, is_training: bool) -> None:
        self.trial, self.weights, self.spec, self.is_training = trial, weights, spec, is_training
        self._buffers: list[Array] = []
        self._scratch_matrices: dict[Hashable, Matrix] = {}
        self._parameters = iter(weights.list_parameters())
        inputs = NativeTensor(self._allocate_matrix(spec.max_rows, spec.features), None)
        layers = list(self._create_layers(inputs))
        calls = [gather_inputs(inputs.values, spec.has_uint8_inputs)]
        calls += [layer.forward() for layer in layers]
        calls.append(self._create_loss_call(layers[-1].output))
        if is_training:
            calls += [layer.backward() for layer in reversed(layers)]
            calls.append(self._create_optimizer().update_weights())
        self.calls = CallList(calls)

    def _create_layers(self, inputs: NativeTensor) -> Iterator[Layer]:
        trial, graph = self.trial, select_engine(self.trial).graph
        dropout_rng = None
        for index, node in enumerate(graph):
            if isinstance(node, Dropout):
                if self.is_training and node.rate:
                    dropout_rng = dropout_rng or create_rng("dropout", trial.seed, trial.fold)
                    yield DropoutLayer(inputs, node.rate, int(dropout_rng.integers(2**31)))
                continue
            outputs = self._create_output(inputs, node.width, inputs.is_per_example)
            if isinstance(node, Affine):
                outputs = outputs._replace(is_relu_output=node.activation == "relu")
                yield self._create_dense_layer(node, inputs, outputs)
            else:
                yield self._create_recurrent_layer(node, inputs, outputs)
                if not (trial.shapes.per_step or is_recurrent(graph[index + 1 :])):
                    sequences = outputs
                    outputs = self._create_output(sequences, node.width, is_per_example=True)
                    yield LastStepLayer(sequences, outputs)
            inputs = outputs

    def _create_dense_layer(
        self, node: Affine, inputs: NativeTensor, outputs: NativeTensor
    ) -> DenseLayer:
        activation, scratch = None, outputs.values
        if node.activation not in ("linear", "relu"):
            activation, rows = node.activation, self._get_max_rows(outputs.is_per_example)
            scratch = self._get_saved_matrix("derivatives", rows, node.width)
        kernel, bias = next(self._parameters), next(self._parameters)
        projection = self._create_projection("input", inputs.values, kernel, bias)
        return DenseLayer(inputs, outputs, projection, activation, scratch)

    def _create_recurrent_layer(
        self, node: Recurrence, inputs: NativeTensor, outputs: NativeTensor
    ) -> RecurrentLayer:
        cell, units = node.cell, node.width
        rows, batch_size = self.spec.max_rows, self.spec.batch_size
        kernel, recurrent_kernel, bias = (next(self._parameters) for _ in range(3))
        recurrent_bias = None
        if cell.biases == 2:
            recurrent_bias = Parameter(bias.values.view_from(1), bias.gradient.view_from(1))
        gate_columns = kernel.values.static_columns
        state_gate_rows = rows if self.is_training else batch_size
        saved_count = cell.saved if self.is_training else 0
        return RecurrentLayer(
            cell,
            inputs,
            outputs,
            self._create_projection("input", inputs.values, kernel, bias),
            self._create_projection("state", outputs.values, recurrent_kernel, recurrent_bias),
            input_gates=self._get_scratch_matrix("input_gates", rows, gate_columns),
            state_gates=self._get_scratch_matrix("state_gates", state_gate_rows, gate_columns),
            states=tuple(
                self._get_saved_matrix(("states", index), rows + batch_size, units)
                for index in range(cell.states)
            ),
            saved=tuple(self._allocate_matrix(rows, units) for _ in range(saved_count)),
            state_gradients=tuple(
                self._get_scratch_matrix(("state_gradients", index), batch_size, units)
                for index in range(cell.states)
            ),
        )

    def _create_projection(
        self, role: str, inputs: Matrix, kernel: Parameter, bias: Parameter | None
    ) -> Projection:
        input_size, output_size = inputs.static_columns, kernel.values.static_columns
        zeros = self._get_scratch_matrix("zeros", 1, max(output_size, input_size)).broadcast_row()
        transposed = self._get_scratch_matrix(role, pad_to_lanes(output_size), input_size)
        bias_values, bias_gradient = bias or (zeros, None)
        return Projection(*kernel, bias_values, bias_gradient, transposed, zeros)

    def _create_loss_call(self, outputs: NativeTensor) -> Call:
        trial, shapes, spec = self.trial, self.trial.shapes, self.spec
        expected_size = spec.targets_per_row * (shapes.class_count or 1)
        if (size := outputs.values.static_columns) != expected_size:
            raise ValueError(f"expected {expected_size} outputs per row, received {size}")
        loss = Loss(outputs, spec.has_uint8_targets, spec.has_row_weights)
        if shapes.is_categorical:
            return loss.compute_categorical(shapes.class_count)
        is_squared_error = shapes.is_real or trial.training.value.loss is not None
        from_logits = not (shapes.is_real or trial.model.value.own_activation())
        return loss.compute_elementwise(is_squared_error, from_logits)

    def _create_optimizer(self) -> Adam:
        training = self.trial.training.value
        settings = _OPTIMIZER_DEFAULTS.get(training.optimizer, {}) | training.optimizer_settings
        if training.weight_decay is not None:
            settings["weight_decay"] = training.weight_decay
        values, gradients, first_moments, second_moments = self.weights.addresses
        return Adam(
            values,
            gradients,
            first_moments,
            second_moments,
            self.weights.size,
            training.clip_norm,
            training.optimizer == "torch_adam",
            # `select_engine` admits only numbers. An int would become a run-time argument.
            **{name: float(cast(float, value)) for name, value in settings.items()},
        )

    def _create_output(
        self, inputs: NativeTensor, columns: int, is_per_example: bool
    ) -> NativeTensor:
        """Return a layer's output, in buffers that do not alias those of `inputs`."""
        rows = self._get_max_rows(is_per_example)

        def get_double_buffer(role: str, in_use: Matrix | None) -> Matrix:
            first = self._get_scratch_matrix((role, 0), rows, columns)
            return first if first != in_use else self._get_scratch_matrix((role, 1), rows, columns)

        if self.is_training:
            values = self._allocate_matrix(rows, columns)
            gradient = get_double_buffer("gradient", inputs.gradient)
            return NativeTensor(values, gradient, is_per_example)
        return NativeTensor(get_double_buffer("values", inputs.values), None, is_per_example)

    def _get_max_rows(self, is_per_example: bool) -> int:
        return self.spec.batch_size if is_per_example else self.spec.max_rows

    def _get_saved_matrix(self, role: Hashable, rows: int, columns: int) -> Matrix:
        """Return a matrix that keeps its values until the backward pass, if there is one."""
        if self.is_training:
            return self._allocate_matrix(rows, columns)
        return self._get_scratch_matrix(role, rows, columns)

    def _get_scratch_matrix(self, role: Hashable, rows: int, columns: int) -> Matrix:
        """Return the matrix that all layers share for `role` and this shape."""
        if (key := (role, rows, columns)) not in self._scratch_matrices:
            self._scratch_matrices[key] = self._allocate_matrix(rows, columns)
        return self._scratch_matrices[key]

    def _allocate_matrix(self, rows: int, columns: int) -> Matrix:
        row_stride = compute_row_stride(columns)
        # The extra row absorbs vector accesses that overrun the last one.
        buffer = allocate_aligned((rows + 1) * row_stride)
        self._buffers.append(buffer)
        return Matrix(buffer.ctypes.data, columns, row_stride)
