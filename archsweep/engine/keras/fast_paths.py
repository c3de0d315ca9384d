"""Checks that a builder's fast paths compute the same as the model of its `build`."""

from dataclasses import replace

import keras
import numpy as np
from keras import ops

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.core.graph import is_recurrent
from archsweep.core.training import Training
from archsweep.core.trial import Trial
from archsweep.data.splits import Splits
from archsweep.engine.common.pages import Lanes
from archsweep.engine.keras.model_building import build_model, get_compile_arguments
from archsweep.engine.keras.model_loss import has_model_loss
from archsweep.engine.keras.outputs import detect_output_type, to_predictions
from archsweep.engine.keras.padding import takes_mask
from archsweep.engine.native.batches import RecordLayout
from archsweep.engine.native.execution_plan import ExecutionPlan
from archsweep.engine.native.weights import Weights
from archsweep.engine.selection import select_engine


def check_fast_paths(trial: Trial, examples: Examples | None = None) -> None:
    """Raise ValueError if `start`, `template`, `packed` or `chain` contradicts `build`.

    Args:
        trial: Its builder is checked.
        examples: A few scaled examples. None: take them from the training split.
    """
    builder, shapes = trial.model.value, trial.shapes
    weights = builder.start(shapes, np.random.default_rng(0))
    template, graph, packed = builder.template(), builder.chain(shapes), builder.packed(shapes)
    if weights is None and (template is not None or graph is not None):
        raise ValueError("chain() and template() require start()")
    if weights is None and packed is None:
        return
    if examples is None:
        splits = Splits(trial.task, trial.seed, trial.fold)
        examples = splits.scale_examples(splits.train[:4])
    model = build_model(builder, shapes)
    if weights is not None:
        model.set_weights(weights)
    expected = compute_outputs(model, examples)
    has_shortcut = any(one is not None for one in (template, graph, packed))
    if has_shortcut and (has_model_loss(model) or get_compile_arguments(model)):
        raise ValueError(
            "chain(), template() and packed() would ignore the model's compile or loss"
        )
    if template is not None and weights is not None:
        _check_template(build_model(template, shapes), weights, examples, expected)
    if packed is not None:
        packed.set_weights(model.get_weights())
        _check_packed_model(packed, shapes, examples, expected)
    if graph is not None and weights is not None:
        has_constraint = any(weight.constraint is not None for weight in model.weights)
        if model.losses or model.non_trainable_weights or has_constraint:
            raise ValueError("chain() would ignore the model's penalties, constraints or freezing")
        _check_graph(trial, weights, examples, model)


def compute_outputs(model: keras.Model, examples: Examples) -> Array:
    """Return the outputs of `model` on `examples`, with one flat row for each."""
    inputs = examples.inputs.astype("float32")
    outputs = model([inputs, examples.step_mask] if takes_mask(model) else inputs)
    return np.asarray(outputs).reshape(len(examples), -1)


def check_close(actual: Array, expected: Array, description: str) -> None:
    """Raise ValueError if `actual`, the outputs of `description`, differ from `expected`."""
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-4, atol=1e-5):
        raise ValueError(f"the outputs of {description} differ from those of build()")


def _check_template(
    template: keras.Model, weights: list[Array], examples: Examples, expected: Array
) -> None:
    padded_weights = []
    for weight, variable in zip(weights, template.weights, strict=True):
        sizes = zip(variable.shape, weight.shape, strict=True)
        padded_weights.append(np.pad(weight, [(0, padded - size) for padded, size in sizes]))
    template.set_weights(padded_weights)
    outputs = compute_outputs(template, examples)
    check_close(outputs, expected, "the template with zero-padded weights")


def _check_packed_model(
    model: keras.Model, shapes: Shapes, examples: Examples, expected: Array
) -> None:
    lanes = Lanes(examples, shapes, 1, examples)
    batches = lanes.make_batches(np.arange(len(examples)), len(examples), global_mean=True)
    batch_outputs = [
        np.asarray(model([ops.convert_to_tensor(inputs, "float32"), ops.array(positions)]))
        for inputs, positions in zip(*batches.inputs, strict=True)
    ]
    row_shape = (-1, shapes.outputs) if shapes.is_categorical else (-1,)
    rows = np.reshape(batch_outputs, (batches.source_rows.size, *row_shape))
    outputs = lanes.gather(batches, rows).reshape(*examples.targets.shape, -1)
    index = examples.scored_index
    check_close(outputs[index], expected.reshape(outputs.shape)[index], "the packed model")


def _check_graph(
    trial: Trial, weights: list[Array], examples: Examples, model: keras.Model
) -> None:
    builder, shapes = trial.model.value, trial.shapes
    loss = "mean_squared_error" if builder.own_activation() else None
    training = Training(optimizer="Adam", loss=loss)
    trial = replace(trial, training=replace(trial.training, value=training))
    if not (graph := select_engine(trial).graph):
        return  # Keras trains a large model, or one with categorical targets and an activation
    layout = RecordLayout(examples, shapes, 1, is_recurrent(graph))
    batches = layout.make_batches(np.arange(len(examples)), len(examples))
    try:
        native_weights = Weights(graph, layout.features, weights)
        plan = ExecutionPlan(trial, native_weights, batches.spec, is_training=False)
    except ValueError as error:
        raise ValueError(f"chain(): {error}") from error
    plan.calls.run(batches.records)
    predictions = layout.gather_predictions(batches)
    output_type = detect_output_type(builder, model, shapes, training, examples)
    outputs = compute_outputs(model, examples).reshape(predictions.shape)
    expected = np.asarray(to_predictions(outputs, output_type, shapes))
    index = examples.scored_index
    check_close(predictions[index], expected[index], "the chain")
