"""The contract of a model builder."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from archsweep.core.examples import Array, Shapes
from archsweep.core.graph import Node
from archsweep.core.settings import Settings

if TYPE_CHECKING:
    import keras

_DESCRIPTION_METHODS = ("parameters", "flops", "start", "chain", "template", "packed")


class Builder(Settings):
    """Builds a Keras model for a task's shapes. Subclasses add settings and define `build`.

    Import Keras inside `build`: planning reads the settings, and the import takes seconds.
    Every `shapes` parameter is the result of `Task.shapes`.

    The methods that describe the model without building it (`parameters`, `flops`
    and the fast paths) hold for the class that defines them only. A subclass whose model
    they still describe is declared with `inherit_description=True`.
    """

    structure: ClassVar[str] = ""
    """What the model's structure assumes about a task. If set, leaderboards mark the model."""

    any_length: ClassVar[bool] = True
    """Whether the model accepts input lengths other than `shapes.length`."""

    def __init_subclass__(cls, inherit_description: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _DESCRIPTION_METHODS:
            if name not in vars(cls):
                setattr(cls, name, getattr(cls if inherit_description else Builder, name))

    @property
    def is_built_in(self) -> bool:
        """Whether its class ships with archsweep, whose tests hold it to this contract."""
        return type(self).__module__.startswith("archsweep_models.")

    @abstractmethod
    def build(self, shapes: Shapes) -> keras.Model:
        """Return a new model of the inputs, or of [inputs, mask] with a (N, steps) boolean mask.

        Declare the length as None to accept any length. Padding must then not change an output.
        """

    def check(self, shapes: Shapes) -> None:
        """Raise InputError, with the reason, if this model does not support `shapes`."""

    def own_activation(self) -> bool | None:
        """Return whether the outputs are predictions rather than logits. None: detect it."""
        return None

    def parameters(self, shapes: Shapes) -> int | None:
        """Return the parameter count without building the model, for budgets and memory limits."""
        return None

    def flops(self, shapes: Shapes, length: float) -> float | None:
        """Return the FLOPs of one forward pass on an input of `length` steps."""
        return None

    def start(self, shapes: Shapes, rng: np.random.Generator) -> list[Array] | None:
        """Draw the initial weights from `rng`. None: build the model for each trial instead."""
        return None

    def chain(self, shapes: Shapes) -> tuple[Node, ...] | None:
        """Fast path: return the model as a sequential graph for the native engine. Needs `start`.

        With a `Recurrence` it reads a sequence, and has an output at each step or at the last, as
        `shapes.per_step` requires. Without one it reads the flattened input. The outputs are
        logits, unless `own_activation` is true.
        """
        return None

    def template(self) -> Self | None:
        """Fast path: return a wider model that equals this one when `start` is padded with zeros.

        All the models of one template train in one compiled program.
        """
        return None

    def packed(self, shapes: Shapes) -> keras.Model | None:
        """Fast path: return an equivalent of `build`, with its weights, that reads packed lanes.

        Sequences are concatenated in lanes. The model takes inputs (steps, lanes, features) and
        positions (steps, lanes), which count from 1 in each sequence and are 0 in padding. It
        returns (steps, lanes, outputs). A sequence with `per_step` targets for each step is
        extended with zeros to one step for each target.
        """
        return None


class FunctionBuilder(Builder):
    """Adapts `function(shapes, **arguments)` to the Builder interface."""

    function: Callable[..., object]
    arguments: dict[str, object]

    def build(self, shapes: Shapes) -> keras.Model:
        return self.function(shapes, **self.arguments)
