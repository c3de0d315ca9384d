"""A grid of one shared cell, with the layout of long multiplication."""

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from archsweep import Builder, InputError, Shapes

from .costs import count_mlp_parameters
from .sequences import create_sequence_inputs

if TYPE_CHECKING:
    import keras


class GridCell(Builder):
    """One small MLP, applied to every pair of an operand bit and an output bit."""

    structure = "a grid in the layout of long multiplication, with one shared cell"

    state: PositiveInt = 8
    """The width of each of a cell's two states: for the next row, and for the next higher bit."""
    hidden: tuple[PositiveInt, ...] = Field((48, 48), max_length=100)
    """The widths of the cell's ReLU layers."""
    noise: float = Field(0, ge=0)
    """The SD of noise on the states in training, which simulates the drift in a large grid."""
    frozen: bool = False
    """Freeze the cell at its random initialization and train only the readout, as an ablation."""

    def check(self, shapes: Shapes) -> None:
        if shapes.kind != "bits" or shapes.features != 2 or not shapes.per_step:
            raise InputError(
                "it requires two operands and per-step bit targets (kind='bits', features=2, "
                f"per_step>0), but the task has kind={shapes.kind!r}, "
                f"features={shapes.features}, per_step={shapes.per_step}"
            )

    def build(self, shapes: Shapes) -> keras.Model:
        import keras

        from .layers.grid import Grid

        inputs = create_sequence_inputs(step_shape=(2,))
        grid = Grid(
            widths=self._cell_widths,
            per_step=shapes.per_step,
            noise=self.noise,
            trainable=not self.frozen,
        )
        # Keras seeds an initializer on construction, so this order determines the weights.
        readout = keras.layers.Dense(1)
        return keras.Model(inputs, readout(grid(inputs)))

    def parameters(self, shapes: Shapes) -> int:
        return count_mlp_parameters(self._cell_widths) + count_mlp_parameters([self.state, 1])

    def flops(self, shapes: Shapes, length: float) -> float:
        return 2 * self.parameters(shapes) * shapes.per_step * length**2

    @property
    def _cell_widths(self) -> tuple[int, ...]:
        """The cell maps two states and two bits to two states."""
        return 2 * self.state + 2, *self.hidden, 2 * self.state
