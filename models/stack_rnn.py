"""A plain RNN that controls a differentiable stack.

After A. Joulin and T. Mikolov, "Inferring Algorithmic Patterns with Stack-Augmented Recurrent
Nets", 2015.
"""

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from archsweep import Shapes

from .sequences import (
    SequenceBuilder,
    count_encoded_features,
    count_steps,
    select_output_steps,
)

if TYPE_CHECKING:
    from keras import KerasTensor


class StackRNN(SequenceBuilder):
    """A tanh RNN that reads the top of a stack, then applies a soft push, pop or no-op."""

    units: PositiveInt = 64
    """The width of the RNN."""
    stack_width: PositiveInt = 8
    """The width of one stack entry. The stack's depth follows from the input length."""

    def answers(self, x: KerasTensor, mask: KerasTensor, shapes: Shapes) -> KerasTensor:
        from keras import layers

        from .layers.stack import StackLoop

        states = StackLoop(width=self.stack_width)(layers.Dense(self.units)(x))
        return layers.Dense(shapes.outputs)(select_output_steps(states, mask, shapes))

    def parameters(self, shapes: Shapes) -> int:
        fan_in = count_encoded_features(shapes) + self.units + self.stack_width
        fan_out = self.stack_width + 3 + shapes.outputs  # an entry, three actions and the outputs
        return (fan_in + 1) * self.units + (self.units + 1) * fan_out

    def flops(self, shapes: Shapes, length: float) -> float:
        step_count = count_steps(shapes, length)
        stack_update_flops = 5 * self.stack_width * step_count / 2
        return step_count * (2 * self.parameters(shapes) + stack_update_flops)
