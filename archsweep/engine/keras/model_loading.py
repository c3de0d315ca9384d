"""Loads .keras files in safe mode, and runs them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.core.trial_result import ReloadedOutput
from archsweep.engine.keras.model_building import isolate_global_state
from archsweep.engine.keras.padding import takes_mask
from archsweep.storage.model_file import list_custom_objects, read_metadata
from archsweep.utils.errors import InputError

_PREDICTION_ROWS = 16_384  # examples * steps in one batch
_REFERENCE_OUTPUT_COUNT = 32


def load_model(content: bytes, custom_objects: dict[str, object]) -> keras.Model:
    """Load the .keras file `content`, given the user's `custom_objects` by registered name.

    Raises:
        InputError: One of `custom_objects` is missing, or was edited after the model was saved.
    """
    names = list_custom_objects(content)
    # Loading runs the constructors of the user's layers again.
    with TemporaryDirectory() as directory, isolate_global_state(seed=0):
        (path := Path(directory, "model.keras")).write_bytes(content)
        try:
            model = keras.saving.load_model(path, custom_objects, compile=False, safe_mode=True)
        except TypeError, ValueError:
            known = keras.saving.get_custom_objects() | custom_objects
            if missing := [name for name in names if name not in known]:
                raise InputError(
                    f"the model needs {', '.join(missing)}, which `archsweep predict` takes from "
                    "the top level of the file given as --plugin FILE.py"
                ) from None
            raise
    metadata = read_metadata(content)
    if expected := metadata.reference_outputs:
        outputs = compute_reference_outputs(model, metadata.shapes)
        tolerance = 1000 * _get_tolerance(model)  # another backend or device may run it
        if not np.allclose(outputs, expected, rtol=0, atol=tolerance * np.abs(expected).max()):
            raise InputError(
                f"the loaded model's outputs differ from the trained model's. {', '.join(names)} "
                "must be unchanged since training, and get_config must return all their arguments"
            )
    return model


def compute_reference_outputs(model: keras.Model, shapes: Shapes) -> list[float]:
    """Return some outputs of the exported `model` on a fixed synthetic input of `shapes`."""
    inputs = (np.arange(shapes.input_size) % 3 == 0).reshape(1, *shapes.input_shape)
    tensor = keras.ops.convert_to_tensor(inputs.astype(model.inputs[0].dtype))
    mask = keras.ops.ones(inputs.shape[:2], "bool")
    outputs = np.asarray(model([tensor, mask] if takes_mask(model) else tensor)).ravel()
    return np.nan_to_num(outputs[-_REFERENCE_OUTPUT_COUNT:]).tolist()


def predict_examples(model: keras.Model, examples: Examples) -> ReloadedOutput:
    """Return the predictions of the exported `model` on the unscaled `examples`."""
    predictions = _predict_batch(model, examples.inputs, examples.step_counts)
    return ReloadedOutput(predictions, _get_tolerance(model))


def predict_inputs(model: keras.Model, inputs: list[Array]) -> list[Array]:
    """Return the prediction of the exported `model` for each of the unpadded `inputs`."""
    fixed_length = model.inputs[0].shape[1]
    indices_by_length: dict[int, list[int]] = {}
    for index, values in enumerate(inputs):
        indices_by_length.setdefault(fixed_length or len(values), []).append(index)
    predictions: dict[int, Array] = {}
    for length, indices in indices_by_length.items():
        batch = np.zeros((len(indices), length, *inputs[0].shape[1:]), model.inputs[0].dtype)
        for row, index in enumerate(indices):
            batch[row, : len(inputs[index])] = inputs[index]
        lengths = np.array([len(inputs[index]) for index in indices])
        predictions |= zip(indices, _predict_batch(model, batch, lengths), strict=True)
    return [predictions[index] for index in range(len(inputs))]


def _predict_batch(model: keras.Model, batch: Array, lengths: Array) -> Array:
    batch, step_count = batch.astype(model.inputs[0].dtype, copy=False), batch.shape[1]
    inputs = [batch, np.arange(step_count) < lengths[:, None]] if takes_mask(model) else batch
    batch_size = max(1, _PREDICTION_ROWS // step_count)
    batches = (
        keras.tree.map_structure(lambda values, start=start: values[start:][:batch_size], inputs)
        for start in range(0, len(batch), batch_size)
    )
    # `predict` would convert float64 inputs to float32.
    return np.concatenate([model.predict_on_batch(one) for one in batches])


def _get_tolerance(model: keras.Model) -> float:
    has_16_bits = any(layer.compute_dtype.endswith("16") for layer in model._flatten_layers())
    return 5e-4 if has_16_bits else 1e-5
