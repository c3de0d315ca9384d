"""`archsweep predict`: runs an exported model on the user's inputs."""

import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.core.scoring import decode_predictions
from archsweep.core.settings import JsonObject, to_json_value, validate_settings
from archsweep.core.task import Task
from archsweep.data.json_records import read_json_records
from archsweep.execution import pools
from archsweep.execution.worker import create_call
from archsweep.planning.plugins import load_installed_plugin
from archsweep.planning.user_modules import load_module
from archsweep.storage.model_file import ModelMetadata, list_custom_objects, read_metadata
from archsweep.utils import limits
from archsweep.utils.environment import get_backend
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError
from archsweep.utils.text import read_bytes
from archsweep.utils.user_imports import list_tracked_modules

_TABLE_SUFFIXES = ".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".parquet", ".pq"


class RawTask(Task):
    """Replaces a task whose code is not available. It reads `input`, and returns raw targets."""

    def shapes(self) -> Shapes:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        raise NotImplementedError


def predict_records(model: Path, examples: Path, plugin: Path | None = None) -> list[JsonObject]:
    """Return each input record with its `prediction`, and any class probabilities, added.

    Args:
        model: A file from `archsweep export`.
        examples: The input records: a table, by its suffix, or else JSON.
        plugin: The user's file with the task, layers or functions. No other user code is run.
    """
    metadata = read_metadata(model)
    content, namespace = read_bytes(model), _load_namespace(plugin) if plugin else {}
    with error_context(str(model)):
        task, shapes = _restore_task(metadata, namespace), metadata.shapes
        custom_objects = {
            name: value
            for name in list_custom_objects(content)  # "package>name" if it was registered
            if callable(value := namespace.get(name.rpartition(">")[2]))
        }
    records, inputs, locations = [], [], dict[str, str]()
    for line_number, record in _read_records(examples, metadata):
        location = f"{examples}, line {line_number}"
        with error_context(location), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            inputs.append(_encode_record(task, record, metadata))
        for warning in caught:
            locations.setdefault(str(warning.message), location)
        records.append(record)
    if not records:
        raise InputError(f"{examples} holds no records")
    for message, location in locations.items():
        print(f"archsweep: {location}: {message}", file=sys.stderr)
    call = create_call(_run_model, content, inputs, custom_objects)
    with pools.create_pool(get_backend(), 1) as pool, error_context(str(model)):
        (outputs,) = pool.map([call])

    results, threshold = [], 0.5 if metadata.threshold is None else metadata.threshold
    for record, encoded, output in zip(records, inputs, outputs, strict=True):
        if shapes.per_step:
            output = output[: len(encoded) * shapes.per_step]
        predicted = decode_predictions(shapes, output, threshold)
        predicted = predicted[0] if shapes.kind == "label" else predicted
        result = {"prediction": task.decode(record, predicted)}
        if shapes.kind == "label":
            result["probability"] = output.item()
        elif shapes.kind == "class":
            result["probabilities"] = _name_probabilities(task, record, output)
        results.append(record | to_json_value(result))
    return results


def _read_records(path: Path, metadata: ModelMetadata) -> list[tuple[int, JsonObject]]:
    """Return each record of `path` with its line number. An empty cell is None."""
    if path.suffix.lower() not in _TABLE_SUFFIXES:
        return read_json_records(path)
    from archsweep.data.tables import read_table

    is_table_task = metadata.installed and metadata.task == "table"
    columns = [name for name, _ in metadata.memory["columns"]] if is_table_task else []
    table = read_table(path, columns, keep_index=True, keep_codes=True)
    table = table.convert_dtypes().astype(object).replace({np.inf: "inf", -np.inf: "-inf"})
    return list(zip(table.index, to_json_value(table.to_dict("records")), strict=True))


def _name_probabilities(task: Task, record: JsonObject, probabilities: Array) -> dict[str, float]:
    """Return the `probabilities` of the classes, by the name that `task` decodes for `record`."""
    by_name = defaultdict[str, float](float)
    for index, probability in enumerate(probabilities.tolist()):
        name = to_json_value(task.decode(record, np.array(index)))
        by_name[name if isinstance(name, str) else json.dumps(name)] += probability
    return by_name


def register_layers(metadata: ModelMetadata) -> None:
    """Build the model of the installed builder in `metadata`, which registers its Keras layers."""
    from archsweep.engine.keras.model_building import build_model

    if metadata.builder:
        name, settings = metadata.builder
        builder = load_installed_plugin("models", name).create_component(settings, Path()).value
        build_model(builder, metadata.shapes)


def _load_namespace(plugin: Path) -> dict[str, object]:
    """Return the top-level names of `plugin`, and of the user's modules that it imports."""
    plugin_module = load_module(plugin)
    modules = *list_tracked_modules(), plugin_module
    return {name: value for module in modules for name, value in vars(module).items()}


def _restore_task(metadata: ModelMetadata, namespace: Mapping[str, object]) -> Task:
    task_class = namespace.get(metadata.task)
    if metadata.installed:
        task_class = load_installed_plugin("tasks", metadata.task).definition
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        return RawTask()
    task = validate_settings(task_class, metadata.settings)
    task.recall(metadata.memory)
    return task


def _encode_record(task: Task, record: JsonObject, metadata: ModelMetadata) -> Array:
    shapes = metadata.shapes
    try:
        inputs = np.asarray(task.encode(record), float)
    except KeyError as error:
        hint = ". For the task's own fields, add --plugin FILE.py" * isinstance(task, RawTask)
        raise InputError(f"{error} is missing{hint}") from None
    step_shape = shapes.step_shape or (shapes.features,)
    if inputs.ndim != len(shapes.input_shape) or inputs.shape[-len(step_shape) :] != step_shape:
        raise InputError(f"expected an input of shape {shapes.input_shape}, not {inputs.shape}")
    values = inputs[~np.isnan(inputs)] if metadata.memory.get("imputes") else inputs
    if not inputs.size or not (np.abs(values) <= np.finfo("float32").max).all():
        raise InputError("the input is empty, or has a value that is not a finite number")
    if shapes.length is not None:
        max_length = limits.MAX_LENGTH if metadata.any_length else shapes.length
        limits.check_limit("the input's length, for this model", len(inputs), max_length)
    return inputs


def _run_model(
    content: bytes, inputs: list[Array], custom_objects: dict[str, object]
) -> list[Array]:
    from archsweep.engine.keras.model_loading import load_model, predict_inputs

    if set(list_custom_objects(content)) - set(custom_objects):
        register_layers(read_metadata(content))
    return predict_inputs(load_model(content, custom_objects), inputs)
