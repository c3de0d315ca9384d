"""Runs a model eagerly on a few examples, to find out what it computes."""

from dataclasses import replace

import keras
import numpy as np
from keras import ops

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.core.graph import Tensor
from archsweep.engine.keras.model_building import check_outputs
from archsweep.engine.keras.padding import takes_mask

_EXAMPLE_COUNT = 4
_MAX_STEPS = 4  # an eager loop takes milliseconds for each step


class ModelProbe:
    """Calls `model` on the first of the scaled `examples`, or on synthetic inputs of `shapes`."""

    def __init__(self, model: keras.Model, shapes: Shapes, examples: Examples | None) -> None:
        self.model, self._shapes = model, shapes
        self.variables = [*model.trainable_variables, *model.non_trainable_variables]
        if examples is None:
            inputs = np.random.default_rng(0).integers(2, size=(2, *shapes.input_shape))
            examples = Examples(inputs, inputs)
        examples = examples[:_EXAMPLE_COUNT]
        declared_inputs = getattr(model, "inputs", None)
        if shapes.length and declared_inputs and declared_inputs[0].shape[1] is None:
            examples = replace(examples, inputs=examples.inputs[:, :_MAX_STEPS])
        self.inputs = ops.convert_to_tensor(examples.inputs.astype("float32"))
        steps = examples.inputs.shape[1] if shapes.length else None
        self._output_size = replace(shapes, length=steps).output_size
        if takes_mask(model):
            self.inputs = [self.inputs, ops.convert_to_tensor(examples.step_mask)]

    def draw_values(
        self, rng: np.random.Generator, gain: float, include_frozen: bool = False
    ) -> list[Array]:
        """Return values for `variables`, with random weights of scale `gain` from `rng`.

        Non-trainable weights keep their values, unless `include_frozen`.
        """
        values = []
        for variable in self.variables:
            value = np.array(variable.numpy())
            is_drawn = variable.trainable or (include_frozen and "variance" not in variable.name)
            if is_drawn and "float" in variable.dtype:
                fan_in = np.prod(value.shape[:-1])
                value = rng.normal(0, gain / np.sqrt(fan_in), value.shape).astype(value.dtype)
                if variable.constraint is not None:
                    value = np.array(variable.constraint(ops.convert_to_tensor(value)))
            values.append(value)
        return values

    def run(self, values: list[Array], training: bool) -> tuple[Tensor, list[Tensor]]:
        """Return the outputs and the penalties with `values` for `variables`, in a `training` mode.

        Raises:
            ValueError: The model has state that the engine would not carry between steps.
        """
        mapping = list(zip(self.variables, values, strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            outputs = self.model(self.inputs, training=training)
            penalties = self.model.losses
        check_outputs(outputs, self._shapes, self._output_size)
        if set(scope.state_mapping) - set(map(id, self.variables + self.model.metrics_variables)):
            raise ValueError(
                "the model updates a variable that none of its layers holds. A keras.random call "
                "needs seed=self.seed_generator, a keras.random.SeedGenerator of its layer"
            )
        for variable, value in () if training else mapping:
            is_seed = variable.name == "seed_generator_state"
            if not is_seed and not np.array_equal(scope.get_current_value(variable), value, True):
                raise ValueError(f"the model updates {variable.path!r} although training=False")
        return outputs, penalties

    def compute_signature(self, values: list[Array]) -> Array:
        """Return the training outputs and the penalties with `values`, as one vector."""
        outputs, penalties = self.run(values, training=True)
        return np.concatenate([to_float_array(one).ravel() for one in (outputs, *penalties)])


class ModelReference:
    """Recognizes models that differ from that of `probe` only in the values of their variables.

    Only those can share its compiled code. A builder may also draw constants, or its layers.
    """

    def __init__(self, probe: ModelProbe) -> None:
        self._layout = _describe_variables(probe)
        self._values = probe.draw_values(np.random.default_rng(0), gain=1)
        self._signature = probe.compute_signature(self._values)
        if not self.matches(probe):
            raise ValueError(
                "two calls of the model with the same weights and seeds give different outputs. "
                "Draw random numbers with keras.random and a SeedGenerator of the layer, and keep "
                "state in weights"
            )

    def matches(self, probe: ModelProbe) -> bool:
        """Return whether the model of `probe` computes the same function of its variables."""
        if _describe_variables(probe) != self._layout:
            return False
        signature = probe.compute_signature(self._values)
        return signature.shape == self._signature.shape and np.allclose(
            signature, self._signature, rtol=1e-5, atol=1e-7, equal_nan=True
        )


def to_float_array(tensor: Tensor) -> Array:
    """Return `tensor`, of any floating-point dtype, as a float32 array."""
    return np.asarray(ops.cast(tensor, "float32"))


def _describe_variables(probe: ModelProbe) -> list[tuple[object, ...]]:
    return [(tuple(one.shape), one.dtype, one.trainable) for one in probe.variables]
