"""One step of each recurrent cell, forward and backward, with one tensor for each gate.

The formulas use only arithmetic and the `tanh` argument, so that both engines can trace them.

`forward(input_projections, state_projections, state, tanh)` takes, for each gate, the input times
the kernel and the hidden state times the recurrent kernel, both with their biases. It returns the
new state, whose first tensor is the output, and the tensors to save for `backward`.

`backward(saved, state, state_gradients)` takes those saved tensors, the previous state and the
gradients of the new state. It returns the gradients of the input projections, of the state
projections, and of the previous state without its contribution through the state projections.

Class attributes:
    gates: The count of gates, in Keras' order.
    biases: 2 if the state projections have a separate bias, else 1.
    states: The count of state tensors.
    saved: The count of tensors that `forward` saves.
    own_products: The indices of the gates whose two projections have different gradients.
"""

from collections.abc import Callable

from archsweep import Tensor

type Tensors = list[Tensor]
type Activation = Callable[[Tensor], Tensor]
type CellClass = type[GRU] | type[LSTM] | type[SimpleRNN]


def sigmoid(x: Tensor, tanh: Activation) -> Tensor:
    """Return the logistic function of `x`, computed with `tanh`."""
    return 0.5 * tanh(0.5 * x) + 0.5


class GRU:
    """Keras' GRUCell with reset_after=True. The gates are update, reset and candidate."""

    gates = 3
    biases = 2
    states = 1
    saved = 4
    own_products = (2,)

    @staticmethod
    def forward(
        input_projections: Tensors, state_projections: Tensors, state: Tensors, tanh: Activation
    ) -> tuple[Tensors, Tensors]:
        update = sigmoid(input_projections[0] + state_projections[0], tanh)
        reset = sigmoid(input_projections[1] + state_projections[1], tanh)
        candidate = tanh(input_projections[2] + reset * state_projections[2])
        hidden = candidate + update * (state[0] - candidate)
        return [hidden], [update, reset, candidate, state_projections[2]]

    @staticmethod
    def backward(
        saved: Tensors, state: Tensors, state_gradients: Tensors
    ) -> tuple[Tensors, Tensors, Tensors]:
        update, reset, candidate, candidate_projection = saved
        hidden_gradient = state_gradients[0]
        update_gradient = hidden_gradient * (state[0] - candidate) * update * (1 - update)
        candidate_gradient = hidden_gradient * (1 - update) * (1 - candidate * candidate)
        reset_gradient = candidate_gradient * candidate_projection * reset * (1 - reset)
        return (
            [update_gradient, reset_gradient, candidate_gradient],
            [update_gradient, reset_gradient, candidate_gradient * reset],
            [hidden_gradient * update],
        )


class LSTM:
    """Keras' LSTMCell. The gates are input, forget, candidate and output."""

    gates = 4
    biases = 1
    states = 2
    saved = 5
    own_products = ()

    @staticmethod
    def forward(
        input_projections: Tensors, state_projections: Tensors, state: Tensors, tanh: Activation
    ) -> tuple[Tensors, Tensors]:
        input_gate = sigmoid(input_projections[0] + state_projections[0], tanh)
        forget_gate = sigmoid(input_projections[1] + state_projections[1], tanh)
        output_gate = sigmoid(input_projections[3] + state_projections[3], tanh)
        candidate = tanh(input_projections[2] + state_projections[2])
        cell = forget_gate * state[1] + input_gate * candidate
        cell_tanh = tanh(cell)
        saved = [input_gate, forget_gate, candidate, output_gate, cell_tanh]
        return [output_gate * cell_tanh, cell], saved

    @staticmethod
    def backward(
        saved: Tensors, state: Tensors, state_gradients: Tensors
    ) -> tuple[Tensors, Tensors, Tensors]:
        input_gate, forget_gate, candidate, output_gate, cell_tanh = saved
        hidden_gradient, cell_gradient = state_gradients
        cell_gradient = cell_gradient + hidden_gradient * output_gate * (1 - cell_tanh * cell_tanh)
        gate_gradients = [
            cell_gradient * candidate * input_gate * (1 - input_gate),
            cell_gradient * state[1] * forget_gate * (1 - forget_gate),
            cell_gradient * input_gate * (1 - candidate * candidate),
            hidden_gradient * cell_tanh * output_gate * (1 - output_gate),
        ]
        return gate_gradients, gate_gradients, [0.0, cell_gradient * forget_gate]


class SimpleRNN:
    """Keras' SimpleRNNCell, with tanh."""

    gates = 1
    biases = 1
    states = 1
    saved = 1
    own_products = ()

    @staticmethod
    def forward(
        input_projections: Tensors, state_projections: Tensors, state: Tensors, tanh: Activation
    ) -> tuple[Tensors, Tensors]:
        hidden = tanh(input_projections[0] + state_projections[0])
        return [hidden], [hidden]

    @staticmethod
    def backward(
        saved: Tensors, state: Tensors, state_gradients: Tensors
    ) -> tuple[Tensors, Tensors, Tensors]:
        [hidden] = saved
        gate_gradients = [state_gradients[0] * (1 - hidden * hidden)]
        return gate_gradients, gate_gradients, [0.0]
