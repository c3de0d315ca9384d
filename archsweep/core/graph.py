"""The nodes with which a builder describes a sequential model to the native engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

type Tensor = Any
"""A tensor of the Keras backend or a traced value of the JIT. They share no base class."""


type Cell = Any
"""A class with one step of a recurrent layer. `archsweep_models.cells` lists its members."""


@dataclass(frozen=True)
class Affine:
    """Keras' Dense layer, with a bias."""

    width: int
    """The count of output units."""
    activation: str = "linear"
    """Or relu, tanh, sigmoid, elu, silu or gelu."""


@dataclass(frozen=True)
class Dropout:
    """Keras' Dropout layer."""

    rate: float
    """The fraction of units to drop."""


@dataclass(frozen=True)
class Recurrence:
    """A recurrent layer that returns every step. Its weights have Keras' layout."""

    cell: Cell
    """A class like those of `archsweep_models.cells`."""
    width: int
    """The count of state units."""


type Node = Affine | Dropout | Recurrence
type Graph = tuple[Node, ...]


def is_recurrent(nodes: Sequence[Node]) -> bool:
    """Return whether any of `nodes` is a Recurrence."""
    return any(isinstance(node, Recurrence) for node in nodes)
