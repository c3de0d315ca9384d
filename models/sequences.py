"""The base class of sequence model builders, and their input and output handling."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from archsweep import Builder, InputError, Shapes

if TYPE_CHECKING:
    import keras
    from keras import KerasTensor

MAX_ONE_HOT_FEATURES = 50_000  # of one step; a wider one-hot batch takes gigabytes


class SequenceBuilder(Builder):
    """Builds a model of [inputs, mask] for any length. Subclasses define `answers`."""

    one_hot_indices: ClassVar[bool] = True
    """Whether index features are one-hot encoded before `answers` receives them."""

    @abstractmethod
    def answers(self, x: KerasTensor, mask: KerasTensor, shapes: Shapes) -> KerasTensor:
        """Return the model's output.

        Args:
            x: (N, steps, features) encoded inputs.
            mask: (N, steps) booleans that are False on padding.
            shapes: The task's shapes.
        """

    def check(self, shapes: Shapes) -> None:
        if shapes.length is None:
            raise InputError("it requires sequences, but the task's inputs are flat (length=None)")
        feature_count = count_encoded_features(shapes)
        if self.one_hot_indices and feature_count > MAX_ONE_HOT_FEATURES:
            raise InputError(
                f"an encoded step has {feature_count:,} columns; "
                f"the limit is {MAX_ONE_HOT_FEATURES:,}"
            )

    def build(self, shapes: Shapes) -> keras.Model:
        import keras
        from keras import layers, ops

        inputs = create_sequence_inputs(shapes.input_shape[1:])
        x, mask = inputs
        if shapes.step_shape:  # one step is a row of an image
            x = layers.Reshape((-1, shapes.features))(x)
        if self.one_hot_indices and shapes.indices:
            one_hot = ops.one_hot(ops.cast(x, "int32"), shapes.indices)
            x = layers.Reshape((-1, count_encoded_features(shapes)))(one_hot)
            x = x * ops.expand_dims(ops.cast(mask, "float32"), -1)  # padding is not the index 0
        if shapes.per_step > 1:  # extend the input with zeros to one step for each target
            x = ops.concatenate([x] + [ops.zeros_like(x)] * (shapes.per_step - 1), axis=1)
            mask = ops.repeat(mask, shapes.per_step, axis=1)
        return keras.Model(inputs, self.answers(x, mask, shapes))


def create_sequence_inputs(step_shape: tuple[int, ...]) -> list[KerasTensor]:
    """Return the symbolic (N, steps, *`step_shape`) inputs and their (N, steps) mask."""
    import keras

    return [keras.Input((None, *step_shape)), keras.Input((None,), dtype="bool")]


def count_encoded_features(shapes: Shapes) -> int:
    """Count the features of one step of `shapes`, after one-hot encoding of its indices."""
    return shapes.features * (shapes.indices or 1)


def count_steps(shapes: Shapes, length: float) -> float:
    """Count the steps that a model of `shapes` computes for an input of `length` steps."""
    return length * max(1, shapes.per_step)


def select_output_steps(x: KerasTensor, mask: KerasTensor, shapes: Shapes) -> KerasTensor:
    """Return all of `x` (N, steps, width) if `shapes.per_step`, else the last step of `mask`."""
    from keras import ops

    if shapes.per_step:
        return x
    is_valid = ops.cast(mask, "float32")
    is_last = is_valid - ops.pad(is_valid, [(0, 0), (0, 1)])[:, 1:]
    return ops.sum(x * ops.expand_dims(is_last, -1), axis=1)
