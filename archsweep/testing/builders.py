"""The contract test of a model builder."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from archsweep.core.builder import Builder
from archsweep.core.examples import Examples
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.core.trial import Component, Trial


def check_builder(builder: Builder, task: Task) -> None:
    """Raise AssertionError if `builder` violates the Builder contract on `task`."""
    shapes, examples = task.shapes(), task.draw(np.random.default_rng(0), 4)
    builder.check(shapes)
    trial = Trial(
        Component("", task, {}, ""),
        Component("", builder, {}, ""),
        Component("", Training(), {}, ""),
        shapes,
        len(examples),
        seed=0,
        fold=0,
    )
    try:
        _check_model(trial, examples)
    except (TypeError, ValueError) as error:
        raise AssertionError(str(error)) from error


def _check_model(trial: Trial, examples: Examples) -> None:
    import keras

    from archsweep.engine.keras.fast_paths import check_close, check_fast_paths, compute_outputs
    from archsweep.engine.keras.model_building import build_model
    from archsweep.engine.keras.padding import check_padding

    builder, shapes = trial.model.value, trial.shapes
    model = build_model(builder, shapes)
    check_padding(model, shapes, examples)
    if (declared_count := builder.parameters(shapes)) not in (None, model.count_params()):
        raise ValueError(
            f"parameters() returns {declared_count}, but the model has {model.count_params()}"
        )
    outputs = compute_outputs(model, examples)
    if outputs.shape[1] != shapes.output_size or not np.isfinite(outputs).all():
        raise ValueError(f"expected {shapes.output_size} finite outputs per example")
    with TemporaryDirectory() as directory:
        path = Path(directory, "model.keras")
        model.save(path)
        loaded_model = keras.saving.load_model(path, safe_mode=True)
    check_close(compute_outputs(loaded_model, examples), outputs, "the saved and loaded model")
    check_fast_paths(trial, examples)
