"""Runs a user's builder, loss, metrics and optimizer on a few values, for a trial's key."""

from collections.abc import Callable
from contextlib import suppress

import keras
import numpy as np
from keras import ops

from archsweep.core.builder import Builder
from archsweep.core.examples import Array, Shapes
from archsweep.core.graph import Tensor
from archsweep.core.training import Training
from archsweep.engine.keras.model_building import build_model, get_compile_arguments, is_overridden
from archsweep.engine.keras.model_probe import ModelProbe, to_float_array
from archsweep.engine.keras.objective import to_keras_arguments
from archsweep.utils.libraries import find_version, get_package_name
from archsweep.utils.state_digest import compute_state_digest, normalize_config

_ROW_COUNT = 8


def probe_model(builder: Builder, shapes: Shapes) -> tuple[str, bool]:
    """Return a hash of the model of `builder` for `shapes`, and whether the builder compiles it."""
    model = build_model(builder, shapes)
    probe, rng = ModelProbe(model, shapes, None), np.random.default_rng(0)
    weights = [np.array(variable.numpy()) for variable in probe.variables]
    outputs = probe.run(weights, training=False)[0]
    # Initial weights of zero would hide the operations that follow them.
    signature = probe.compute_signature(probe.draw_values(rng, gain=1))
    layers = model._flatten_layers()
    packages = sorted({get_package_name(type(layer).__module__) for layer in layers})
    parts = [
        weights,
        to_float_array(outputs),
        signature,
        list(filter(None, map(find_version, packages))),
        [_evaluate(_get_config, layer) for layer in layers],
        builder.start(shapes, rng),
        builder.own_activation(),
    ]
    if arguments := get_compile_arguments(model):
        parts += [sorted(arguments), _evaluate(_get_config, arguments.get("optimizer"))]
        for function in keras.tree.flatten(list(arguments.values())):
            is_function = callable(function)
            parts.append(_evaluate(_call_function, function, shapes) if is_function else function)
    if is_overridden(model, "compute_loss"):
        parts.append(_evaluate(_compute_model_loss, model, probe.inputs, outputs))
    return compute_state_digest(parts), bool(arguments)


def probe_training(training: Training, shapes: Shapes) -> str:
    """Return a hash of what the user's functions in `training` compute for `shapes`."""
    keras.utils.set_random_seed(0)
    functions = filter(callable, (training.loss, *training.metrics))
    parts = [_evaluate(_call_function, function, shapes) for function in functions]
    if callable(training.optimizer):
        parts.append(_evaluate(_step_optimizer, training.optimizer, training.optimizer_settings))
    return compute_state_digest(parts)


def _evaluate(function: Callable[..., object], *arguments: object) -> object:
    """Synthetic arguments may not suit the user's code. Training reports a real error."""
    with suppress(Exception):
        return function(*arguments)
    return None


def _get_config(value: keras.Layer | keras.Optimizer) -> object:
    config = normalize_config(value.get_config())
    assert isinstance(config, dict)
    return type(value).__name__, _remove_objects(config | {"name": None})


def _remove_objects(config: object) -> object:
    """Keep the JSON values of `config`. A tensor or a layer has no stable state."""
    if isinstance(config, dict):
        return {key: _remove_objects(item) for key, item in config.items()}
    if isinstance(config, list):
        return [_remove_objects(item) for item in config]
    return config if isinstance(config, str | int | float | np.generic | np.ndarray) else None


def _call_function(definition: Callable[..., Tensor], shapes: Shapes) -> object:
    function = definition() if isinstance(definition, type) else definition
    rng = np.random.default_rng(0)
    predictions = rng.uniform(size=(_ROW_COUNT, shapes.outputs)).astype("float32")
    targets: Array
    if shapes.is_real:
        targets = rng.normal(size=predictions.shape)
    elif shapes.is_binary:
        targets = rng.integers(2, size=predictions.shape)
    else:
        targets = rng.integers(shapes.outputs, size=_ROW_COUNT)
        predictions /= predictions.sum(axis=1, keepdims=True)
    return to_float_array(function(*to_keras_arguments(shapes, function, targets, predictions)))


def _compute_model_loss(model: keras.Model, inputs: Tensor, outputs: Tensor) -> object:
    return to_float_array(model.compute_loss(inputs, ops.ones_like(outputs), outputs))


def _step_optimizer(factory: Callable[..., keras.Optimizer], settings: dict[str, object]) -> object:
    optimizer = factory(learning_rate=0.01, **settings)
    initial, *gradients = np.random.default_rng(0).normal(size=(3, 4, 4)).astype("float32")
    variable, config = keras.Variable(initial, name="kernel"), _evaluate(_get_config, optimizer)
    for gradient in gradients:
        _evaluate(optimizer.apply, [ops.convert_to_tensor(gradient)], [variable])
    return config, variable.numpy()
