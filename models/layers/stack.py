"""The loop of the stack RNN."""

from keras import ops

from archsweep import Tensor

from .base import ConfigurableLayer, Shape, register_layer
from .loop import StepResult, run_loop


@register_layer
class StackLoop(ConfigurableLayer):
    """(N, steps, units) of projected inputs -> the RNN's hidden states, in the same shape.

    Args:
        width: The width of one stack entry.
    """

    width: int

    def build(self, input_shape: Shape) -> None:
        units = input_shape[-1]
        self.recurrent = self.add_weight((units, units), "orthogonal", name="recurrent")
        self.read = self.add_weight((units, self.width), name="read")
        # The rows compute the entry to push, and then the logits of push, pop and no-op.
        self.write = self.add_weight((self.width + 3, units), name="write")
        self.bias = self.add_weight((self.width + 3, 1), "zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        batch_size, step_count, units = ops.shape(x)
        # An entry deeper than half the length cannot return to the top before the last step.
        depth = step_count // 2 + 1
        # The batch is the last axis, so that every shift and slice moves contiguous vectors.
        initial_state = [ops.zeros((units, batch_size)), ops.zeros((depth, self.width, batch_size))]
        hidden_states = run_loop(self._compute_step, ops.transpose(x, (1, 2, 0)), initial_state)
        return ops.transpose(hidden_states, (2, 0, 1))

    def _compute_step(self, projected_input: Tensor, state: list[Tensor]) -> StepResult:
        hidden, stack = state  # (units, N), (depth, width, N)
        hidden = ops.tanh(
            projected_input + ops.matmul(self.recurrent, hidden) + ops.matmul(self.read, stack[0])
        )
        controls = ops.matmul(self.write, hidden) + self.bias
        odds = ops.exp(controls[-3:] - ops.stop_gradient(ops.max(controls[-3:], axis=0)))
        push, pop, no_op = ops.unstack(odds / ops.sum(odds, axis=0))
        pushed = ops.concatenate([ops.tanh(controls[None, :-3]), stack[:-1]])
        popped = ops.pad(stack[1:], [(0, 1), (0, 0), (0, 0)])
        return hidden, [hidden, push * pushed + pop * popped + no_op * stack]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
