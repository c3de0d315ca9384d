"""Batches of examples, and the shapes that describe them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from numbers import Integral
from types import EllipsisType
from typing import Any, Literal, get_args

import numpy as np

from archsweep.utils.errors import InputError

type Array = np.ndarray
type Kind = Literal["label", "class", "bits", "symbols", "real"]


@dataclass(frozen=True)
class Shapes:
    """The inputs and outputs of a model. Loss, metrics and ranking follow from `kind`.

    kind      targets                           model's output
    label     (N,) of 0 or 1                    (N, 1) logit
    class     (N,) in 0..outputs-1              (N, outputs) logits
    real      (N, outputs)                      (N, outputs)
    bits      (N, outputs), if `per_step` is 0  (N, outputs) logits
              (N, steps * per_step)             (N, steps * per_step, 1) logits
    symbols   (N, steps * per_step)             (N, steps * per_step, outputs) logits

    A model may also return its output flattened.
    """

    kind: Kind
    features: int
    """Values in one step of the input, or in the entire input if `length` is None."""
    length: int | None = None
    """Steps of the longest example that the task draws. None: inputs are flat vectors."""
    outputs: int = 1
    """Values that the model returns for one target."""
    per_step: int = 0
    """Targets for each input step. 0: one for each example. 2: twice as long as the input."""
    indices: int | None = None
    """If set, every feature is an integer below this, which a model may embed."""
    step_shape: tuple[int, ...] = ()
    """The axes of one step, if it has several: (width, channels) for an image of `length` rows."""

    def __post_init__(self) -> None:
        if self.kind not in (kinds := get_args(Kind.__value__)):
            raise InputError(f"Shapes: kind must be one of {', '.join(kinds)}, not {self.kind!r}")
        minimums = {"features": 1, "outputs": 2 if self.is_categorical else 1, "per_step": 0}
        minimums |= {name: 1 for name in ("length", "indices") if getattr(self, name) is not None}
        for name, minimum in minimums.items():
            if not isinstance(value := getattr(self, name), Integral) or int(value) < minimum:
                raise InputError(
                    f"Shapes: {name} of kind {self.kind} must be an integer of at least {minimum}, "
                    f"not {value!r}"
                )
            object.__setattr__(self, name, int(value))
        object.__setattr__(self, "step_shape", tuple(map(int, self.step_shape)))
        if self.step_shape and (self.length is None or prod(self.step_shape) != self.features):
            raise InputError(
                f"Shapes: step_shape {self.step_shape} requires a length, and its product as "
                f"features, not {self.features}"
            )
        if self.per_step and (self.length is None or self.kind in ("label", "class")):
            raise InputError("Shapes: per_step requires a length, and kind bits, symbols or real")
        if self.kind == "symbols" and not self.per_step:
            raise InputError("Shapes: kind symbols requires per_step. One target is kind class")
        if self.outputs > 1 and (self.kind == "label" or (self.is_binary and self.per_step)):
            raise InputError(
                f"Shapes: a {self.kind} target has one logit, so outputs must be 1, "
                f"not {self.outputs}"
            )

    @property
    def is_binary(self) -> bool:
        """Whether each target is 0 or 1, and has one logit."""
        return self.kind in ("label", "bits")

    @property
    def is_categorical(self) -> bool:
        """Whether each target is a class index, and has `outputs` logits."""
        return self.kind in ("class", "symbols")

    @property
    def is_real(self) -> bool:
        """Whether the task is a regression."""
        return self.kind == "real"

    @property
    def class_count(self) -> int:
        """`outputs` for categorical targets, else 0."""
        return self.outputs if self.is_categorical else 0

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input, padded to `length`."""
        step_shape = self.step_shape or (self.features,)
        return step_shape if self.length is None else (self.length, *step_shape)

    @property
    def input_size(self) -> int:
        """The count of values in one input of `input_shape`."""
        return prod(self.input_shape)

    @property
    def output_size(self) -> int:
        """The count of values that a model returns for one input of `input_shape`."""
        return self.outputs * max(1, (self.length or 0) * self.per_step)


@dataclass(frozen=True)
class Examples:
    """A batch of examples. Sequences start at step 0 and are padded with zeros."""

    inputs: Array
    """(N, features) or (N, steps, features), of any numeric dtype. Tokens are one-hot."""
    targets: Array
    """See `Shapes`."""
    lengths: Array | None = None
    """(N,) unpadded steps of each input. None: there is no padding."""
    target_mask: Array | None = None
    """Booleans shaped as `targets`: which targets are scored. None: all but padding."""
    fields: dict[str, Array] = field(default_factory=dict)
    """One value for each example, such as its size, for `breakdown` and `archsweep sample`."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Array | slice) -> Examples:
        return Examples(
            self.inputs[rows],
            self.targets[rows],
            None if self.lengths is None else self.lengths[rows],
            None if self.target_mask is None else self.target_mask[rows],
            {name: values[rows] for name, values in self.fields.items()},
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Examples]) -> Examples:
        """Join `batches`, which have the same shapes and optional arrays."""

        def join(name: str) -> Any:
            arrays = [getattr(batch, name) for batch in batches]
            return None if arrays[0] is None else np.concatenate(arrays)

        names = batches[0].fields
        fields = {name: np.concatenate([one.fields[name] for one in batches]) for name in names}
        return cls(join("inputs"), join("targets"), join("lengths"), join("target_mask"), fields)

    @property
    def step_counts(self) -> Array:
        """(N,) unpadded steps of each sequence, also where `lengths` is None."""
        if self.lengths is None:
            return np.full(len(self), self.inputs.shape[1])
        return self.lengths.astype(int)

    @property
    def step_mask(self) -> Array:
        """(N, steps) booleans that are False on padding."""
        return np.arange(self.inputs.shape[1]) < self.step_counts[:, None]

    @property
    def scored_index(self) -> Array | EllipsisType:
        """The index that selects the scored entries of `targets`, or of predictions for them."""
        return ... if self.target_mask is None else self.target_mask


@dataclass(frozen=True)
class Scaling:
    """The model receives (value - mean) / scale. Scores stay in the targets' own units."""

    input_mean: Array
    input_scale: Array
    target_mean: Array | None = None
    target_scale: Array | None = None
    input_fill: Array | None = None
    """Replaces NaN in the inputs, before they are scaled."""


@dataclass(frozen=True)
class RowRoles:
    """What constrains the split of a fixed data set. Each array has one value for each example."""

    groups: Array | None = None
    """Integers. Rows with equal values are never in two splits."""
    times: Array | None = None
    """Numbers. Training rows come before validation rows, and those before test rows."""
    is_test: Array | None = None
    """Booleans that select a fixed test split."""

    @property
    def is_empty(self) -> bool:
        return self.groups is None and self.times is None and self.is_test is None
