"""Saves trained models as .keras files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np
from keras.src.saving import object_registration

from archsweep.core.examples import Array
from archsweep.core.trial import Trial
from archsweep.core.trial_result import SavedModel
from archsweep.data.splits import Splits
from archsweep.engine.common.model_saving import create_export_data
from archsweep.engine.keras.export_wrapper import wrap_model
from archsweep.engine.keras.model_building import build_model, draw_build_seed
from archsweep.engine.keras.model_loading import (
    compute_reference_outputs,
    load_model,
    predict_examples,
)
from archsweep.engine.keras.outputs import OutputType, detect_output_type
from archsweep.storage.export_data import ExportData
from archsweep.storage.model_file import add_metadata, list_custom_objects, read_metadata
from archsweep.utils.errors import InputError


def save_model(
    trial: Trial,
    weights: list[Array],
    splits: Splits,
    odds_correction: float,
    model: keras.Model | None = None,
    output_type: OutputType | None = None,
) -> SavedModel:
    """Return a .keras file. If only the user's code can load it, also load and run it.

    Args:
        trial: The trial that was trained.
        weights: Its weights, in the model's order.
        splits: Its data, for the scaling and the mask.
        odds_correction: `TrialState.odds_correction`.
        model: Its model, if one was already built. It keeps the weights that it has.
        output_type: The type of the model's outputs, if it was already detected.
    """
    if model is None:
        model = build_model(trial.model.value, trial.shapes, draw_build_seed(trial))
    data, original_weights = create_export_data(trial, splits), model.get_weights()
    try:
        model.set_weights(weights)
        wrapper = _wrap_trial_model(trial, model, data, odds_correction, output_type)
        with _record_serialized_objects() as objects:
            content = _create_model_file(trial, wrapper, data)
        if not (names := list_custom_objects(content)):
            return SavedModel(content)
        reference_outputs = compute_reference_outputs(wrapper, trial.shapes)
    finally:
        model.set_weights(original_weights)  # a builder may share a layer between trials
    custom_objects = {name: objects[name] for name in names if name in objects}
    for name, value in custom_objects.items():
        if "<locals>" in getattr(value, "__qualname__", "") and not trial.model.is_installed:
            raise InputError(
                f"{name} is defined inside a function, so no loader can find it. Define it at the "
                "top level of its file"
            )
    metadata = replace(read_metadata(content), reference_outputs=reference_outputs)
    content = add_metadata(content, metadata)
    return SavedModel(content, predict_examples(load_model(content, custom_objects), data.test))


def restore_model(trial: Trial, weights: bytes, data: ExportData, odds_correction: float) -> bytes:
    """Convert `weights`, the flat .npy file of `trial`, to a .keras file with the task's `data`.

    `odds_correction` is the trial's result column of that name.
    """
    model = build_model(trial.model.value, trial.shapes, draw_build_seed(trial))
    shapes = [tuple(weight.shape) for weight in model.weights]
    flat_weights = np.load(io.BytesIO(weights), allow_pickle=False)
    offsets = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    if offsets[-1] != flat_weights.size:
        raise InputError(
            f"{trial.model.name} now has {offsets[-1]:,} weights, but the trial stored "
            f"{flat_weights.size:,}"
        )
    parts = np.split(flat_weights, offsets[:-1])
    model.set_weights([part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])
    return _create_model_file(trial, _wrap_trial_model(trial, model, data, odds_correction), data)


def _wrap_trial_model(
    trial: Trial,
    model: keras.Model,
    data: ExportData,
    odds_correction: float,
    output_type: OutputType | None = None,
) -> keras.Model:
    builder, training = trial.model.value, trial.training.value
    output_type = output_type or detect_output_type(builder, model, trial.shapes, training, None)
    return wrap_model(model, output_type, data, odds_correction)


def _create_model_file(trial: Trial, wrapper: keras.Model, data: ExportData) -> bytes:
    with TemporaryDirectory() as directory:
        wrapper.save(path := Path(directory, "model.keras"))
        content = path.read_bytes()
    builder = (trial.model.name, trial.model.settings) if trial.model.is_installed else None
    any_length = wrapper.inputs[0].shape[1] is None
    return add_metadata(content, replace(data.metadata, builder=builder, any_length=any_length))


@contextmanager
def _record_serialized_objects() -> Iterator[dict[str, object]]:
    """Yield the classes and functions that Keras serializes in the block, by registered name.

    A worker receives the user's code as a pickle, so it has no module to look them up in.
    """
    objects: dict[str, object] = {}
    original = object_registration.get_registered_name

    def get_registered_name(value: object) -> str:
        objects[name := original(value)] = value
        return name

    object_registration.get_registered_name = get_registered_name
    try:
        yield objects
    finally:
        object_registration.get_registered_name = original
