"""Builds a Keras model in isolation, and rejects one that the engine cannot train as written."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import keras
import numpy as np
from keras.src.utils.naming import reset_uids

from archsweep.core.builder import Builder
from archsweep.core.examples import Shapes
from archsweep.core.graph import Tensor
from archsweep.core.trial import Trial
from archsweep.engine.common.initialization import create_initialization_rng

# `fit`, `evaluate` or `predict` would call these. The engine has its own compiled loop.
_UNSUPPORTED_OVERRIDES = (
    *("fit", "train_step", "make_train_function", "compute_loss_and_updates"),
    *("evaluate", "test_step", "predict", "predict_step"),
)

_compile_arguments: WeakKeyDictionary[keras.Model, dict[str, object]] = WeakKeyDictionary()


def build_model(builder: Builder, shapes: Shapes, seed: int = 0) -> keras.Model:
    """Return the model of `builder` for `shapes`, with its weights created from `seed`.

    Whatever the builder changes in Keras' global configuration applies to this model only.
    """
    with isolate_global_state(seed), _record_compile_calls():
        model = builder.build(shapes)
        if not isinstance(model, keras.Model):
            raise TypeError(f"expected a keras.Model from the builder, received {model!r}")
        _check_features(model)
        _check_inputs(model, shapes)
        if not model.built:
            model(np.zeros((1, *shapes.input_shape), "float32"))
    if outputs := getattr(model, "outputs", None):
        check_outputs(outputs if len(outputs) > 1 else outputs[0], shapes, shapes.output_size)
    if model.compiled:
        compiled = {"optimizer": model.optimizer, "loss": getattr(model, "loss", None)}
        _compile_arguments.setdefault(model, compiled)
        # An exported file then needs neither the optimizer nor the loss.
        model.compiled, model.optimizer = False, None
    return model


def draw_build_seed(trial: Trial) -> int:
    """Return the `seed` of `build_model` for `trial`."""
    return int(create_initialization_rng(trial).integers(2**31))


def get_compile_arguments(model: keras.Model) -> dict[str, object]:
    """Return the arguments, other than None, that the builder of `model` passed to `compile`."""
    arguments = _compile_arguments.get(model, {})
    return {name: value for name, value in arguments.items() if value is not None}


def is_overridden(model: keras.Model, method: str) -> bool:
    """Return whether `model` has its own version of the method of keras.Model named `method`."""
    base_method = getattr(keras.Model, method, None)
    return method in vars(model) or getattr(type(model), method, None) is not base_method


def check_outputs(outputs: Tensor, shapes: Shapes, expected_size: int) -> None:
    """Raise ValueError unless `outputs` is one tensor of `expected_size` values for `shapes`."""
    if keras.tree.is_nested(outputs):
        raise ValueError(
            f"the model returns a {type(outputs).__name__} of {len(keras.tree.flatten(outputs))} "
            "outputs, but a task has one target. Return one tensor, and use add_loss for an "
            "auxiliary head"
        )
    shape = tuple(outputs.shape[1:])
    if None not in shape and (size := int(np.prod(shape))) != expected_size:
        raise ValueError(f"expected {expected_size} outputs per example, received {size}")
    if shapes.per_step and shapes.is_categorical and shape[1:] not in ((), (shapes.outputs,)):
        raise ValueError(f"expected outputs of shape (steps, {shapes.outputs}), received {shape}")


def _check_features(model: keras.Model) -> None:
    for method in _UNSUPPORTED_OVERRIDES:
        if is_overridden(model, method):
            raise ValueError(
                f"{type(model).__name__} overrides {method}, which archsweep's compiled loop does "
                "not call. Move its logic to call, compute_loss or add_loss, or remove it"
            )
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            raise ValueError(
                f"layer {layer.name!r} has stateful=True, but batches are shuffled and "
                "independent. Set stateful=False"
            )


def _check_inputs(model: keras.Model, shapes: Shapes) -> None:
    inputs = list(getattr(model, "inputs", None) or ())
    mask_shapes = () if shapes.length is None else ((None,), (shapes.length,))
    if len(inputs) > 2 or (len(inputs) == 2 and tuple(inputs[1].shape[1:]) not in mask_shapes):
        received = ", ".join(f"{one.name} {tuple(one.shape[1:])}" for one in inputs)
        raise ValueError(
            f"the model has {len(inputs)} inputs ({received}), but it must take one input of "
            f"shape {shapes.input_shape} or, for sequences, [inputs, mask]. Slice the one input "
            "inside the model"
        )


@contextmanager
def isolate_global_state(seed: int) -> Iterator[None]:
    """Seed the global generators with `seed`, and restore Keras' configuration afterwards."""
    config = keras.config
    policy, floatx, epsilon = config.dtype_policy(), config.floatx(), config.epsilon()
    data_format = config.image_data_format()
    reset_uids()  # some optimizers select variables by their automatic names
    keras.utils.set_random_seed(seed)
    try:
        yield
        if config.epsilon() != epsilon:
            raise ValueError("the builder calls set_epsilon, which would change other trials' loss")
    finally:
        config.set_floatx(floatx)
        config.set_dtype_policy(policy)
        config.set_epsilon(epsilon)
        config.set_image_data_format(data_format)


@contextmanager
def _record_compile_calls() -> Iterator[None]:
    """A compiled model does not tell an explicit argument from the default, such as RMSprop."""
    original = keras.Model.compile

    def compile_model(model: keras.Model, *args: object, **kwargs: object) -> None:
        original(model, *args, **kwargs)
        arguments = inspect.signature(original).bind(model, *args, **kwargs).arguments
        _compile_arguments[model] = {k: value for k, value in arguments.items() if k != "self"}

    keras.Model.compile = compile_model
    try:
        yield
    finally:
        del keras.Model.compile  # it is inherited
