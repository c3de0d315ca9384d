"""A loop over steps that is differentiable on every backend.

It uses Keras' RNN layer because `ops.scan` and `ops.fori_loop` do not tell TensorFlow their trip
count, which XLA needs for a gradient, and `ops.while_loop` has no gradient on JAX.
"""

from collections.abc import Callable

from keras import layers, ops

from archsweep import Tensor

type StepResult = tuple[Tensor, list[Tensor]]
"""The output of one step, and the new state."""
type StepFunction = Callable[[Tensor, list[Tensor]], StepResult]


class _FunctionCell(layers.Layer):
    def __init__(self, step_function: StepFunction, state_count: int) -> None:
        super().__init__()
        self.step_function = step_function
        # Keras requires these sizes, but with an initial state uses only the count of states.
        self.state_size = [1] * state_count
        self.output_size = 1
        self.built = True

    def call(self, x: Tensor, state: list[Tensor]) -> StepResult:
        return self.step_function(x, list(state))


def run_loop(
    step_function: StepFunction,
    inputs: Tensor,
    initial_state: list[Tensor],
    return_sequences: bool = True,
) -> Tensor:
    """Run a recurrence. Its inputs, states and outputs may have any layout.

    Args:
        step_function: Maps one step's input and the state to the output and the new state.
        inputs: The inputs, with steps on the first axis.
        initial_state: The state before the first step.
        return_sequences: Return all outputs, with steps on the first axis, not only the last.
    """
    cell = _FunctionCell(step_function, len(initial_state))
    rnn = layers.RNN(cell, return_sequences=return_sequences)
    outputs = rnn(ops.swapaxes(inputs, 0, 1), initial_state=initial_state)
    return ops.swapaxes(outputs, 0, 1) if return_sequences else outputs
