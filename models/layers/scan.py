"""A recurrent layer over packed lanes, with an explicit backward pass.

Only what depends on the previous step is inside the loops: the input projection and the weights'
gradients are a few large matmuls around them. Each gate has separate tensors, because XLA does not
vectorize a fusion that slices the last axis; the barriers keep it from merging them again, and
from folding a transpose into a matmul, which selects a slower kernel. The loops run to the end of
a page, empty or not: a static trip count lets a cohort share them, and a GPU avoid synchronizing.
"""

from keras import ops

from archsweep import Tensor, barrier

from ..cells import CellClass, Tensors

type LoopState = tuple[Tensors, Tensors]
"""The recurrent state or its gradients, and the buffers that the steps fill."""


def scan_lanes(
    cell: CellClass, x: Tensor, positions: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor
) -> Tensor:
    """Return the (steps, lanes, units) outputs of one recurrent layer.

    Args:
        cell: The formulas of one step.
        x: (steps, lanes, features) inputs.
        positions: (steps, lanes), which count from 1 in each sequence and are 0 in padding.
        kernel: The input kernel, in Keras' layout.
        recurrent: The recurrent kernel, in Keras' layout.
        bias: The bias, in Keras' layout.
    """
    steps, lanes, units = x.shape[0], x.shape[1], recurrent.shape[0]
    gates = cell.gates
    # 1 where the next step continues the same sequence, so that the state is carried over.
    carry_mask = ops.cast(ops.pad(positions[1:], [(0, 1), (0, 0)]) > 1, "float32")[..., None]

    def split_gates(weight: Tensor) -> Tensors:
        return [barrier(part) for part in ops.split(weight, gates, axis=-1)]

    def flatten_steps(values: Tensor) -> Tensor:
        return ops.reshape(values, (steps * lanes, -1))

    def create_buffers(count: int) -> Tensors:
        return [ops.zeros((steps, lanes, units))] * count

    @ops.custom_gradient
    def apply_layer(x: Tensor, kernel: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
        kernels, recurrents = split_gates(kernel), split_gates(recurrent)
        has_two_biases = cell.biases == 2
        input_biases = split_gates(bias[0] if has_two_biases else bias)
        state_biases = split_gates(bias[1]) if has_two_biases else [0.0] * gates
        rows = flatten_steps(x)
        projected = [ops.reshape(rows @ k, (steps, lanes, units)) for k in kernels]
        zero_state = [ops.zeros((lanes, units))] * cell.states

        def run_forward_step(step: Tensor, loop_state: LoopState) -> LoopState:
            state, buffers = loop_state
            carry, *inputs = _read_step([carry_mask, *projected], step)
            inputs = [values + b for values, b in zip(inputs, input_biases, strict=True)]
            products = [state[0] @ u + b for u, b in zip(recurrents, state_biases, strict=True)]
            new_state, saved = cell.forward(inputs, products, state, ops.tanh)
            carried = [part * carry for part in new_state]
            return carried, _write_step(buffers, step, [new_state[0], *state, *saved])

        initial = zero_state, create_buffers(1 + cell.states + cell.saved)
        outputs, *history = ops.fori_loop(0, steps, run_forward_step, initial)[1]

        def compute_gradients(*arguments: Tensor, upstream: Tensor = None) -> tuple[Tensor, ...]:
            upstream = arguments[0] if upstream is None else upstream
            transposed = [barrier(ops.transpose(u)) for u in recurrents]

            def run_backward_step(iteration: Tensor, loop_state: LoopState) -> LoopState:
                step, (d_state, buffers) = steps - 1 - iteration, loop_state
                carry, d_output, *stored = _read_step([carry_mask, upstream, *history], step)
                d_state = [d_state[0] * carry + d_output, *(part * carry for part in d_state[1:])]
                state, saved = stored[: cell.states], stored[cell.states :]
                d_inputs, d_products, d_state = cell.backward(saved, state, d_state)
                terms = (g @ u for g, u in zip(d_products, transposed, strict=True))
                d_state[0] = sum(terms, d_state[0])
                distinct = [d_products[gate] for gate in cell.own_products]
                return d_state, _write_step(buffers, step, [*d_inputs, *distinct])

            initial = zero_state, create_buffers(gates + len(cell.own_products))
            buffers = ops.fori_loop(0, steps, run_backward_step, initial)[1]
            d_gates = [flatten_steps(values) for values in buffers]
            buffer_index = dict(zip(cell.own_products, range(gates, len(d_gates)), strict=True))
            input_indices = range(gates)
            state_indices = [buffer_index.get(gate, gate) for gate in range(gates)]
            input_columns, state_columns = (
                barrier(ops.transpose(values)) for values in (rows, flatten_steps(history[0]))
            )
            sums = [ops.sum(g, axis=0) for g in d_gates]
            d_biases = [
                ops.concatenate([sums[i] for i in indices])
                for indices in (input_indices, state_indices)
            ]
            d_x = sum(g @ barrier(ops.transpose(k)) for g, k in zip(d_gates, kernels, strict=False))
            return (
                ops.reshape(d_x, x.shape),
                ops.concatenate([input_columns @ d_gates[i] for i in input_indices], axis=1),
                ops.concatenate([state_columns @ d_gates[i] for i in state_indices], axis=1),
                ops.stack(d_biases) if has_two_biases else d_biases[0],
            )

        return outputs, compute_gradients

    # TensorFlow's custom gradients require tensors, and convert_to_tensor does not read a variable.
    return apply_layer(x, *(weight * 1.0 for weight in (kernel, recurrent, bias)))


def _read_step(buffers: Tensors, step: Tensor) -> Tensors:
    start = ops.stack([step, 0, 0])
    return [ops.squeeze(ops.slice(b, start, (1, *b.shape[1:])), 0) for b in buffers]


def _write_step(buffers: Tensors, step: Tensor, values: Tensors) -> Tensors:
    start = ops.stack([step, 0, 0])
    pairs = zip(buffers, values, strict=True)
    return [ops.slice_update(b, start, ops.expand_dims(v, 0)) for b, v in pairs]
