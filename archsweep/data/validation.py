"""Validates the arrays that a task returns against its `Shapes`, and normalizes them."""

import numpy as np

from archsweep.core.examples import Array, Examples, Scaling, Shapes
from archsweep.core.task import Task
from archsweep.utils import limits
from archsweep.utils.errors import InputError

_FLOAT32_MAX = np.finfo("float32").max


def check_dataset_size(key: str, task: Task, example_count: int) -> None:
    """Raise InputError, naming the setting `key`, if `example_count` of `task` is too many."""
    shapes = task.shapes()
    limits.check_limit(key, example_count, limits.MAX_EXAMPLES)
    limits.check_limit("the length of an input", shapes.length or 1, limits.MAX_LENGTH)
    # Inputs as drawn, split and batched; predictions as float32, with their copies.
    byte_count = example_count * (5 * shapes.input_size + 12 * shapes.output_size)
    limits.check_memory(f"{key}: {example_count:,} examples", byte_count)


def draw_examples(task: Task, rng: np.random.Generator, count: int) -> Examples:
    """Draw `count` examples of `task` from `rng`, and validate them unless it is built in."""
    examples = task.draw(rng, count)
    return examples if task.is_built_in else validate_examples(task.shapes(), examples, count)


def validate_examples(shapes: Shapes, examples: Examples, count: int | None = None) -> Examples:
    """Return `examples` as arrays of the documented shapes, with zeros for unscored targets.

    Args:
        shapes: The description that the examples must match.
        examples: The result of `Task.draw` or `Task.dataset`. It is not modified.
        count: The expected count of examples. None: any.

    Raises:
        InputError: The message names the invalid field and its first invalid row.
    """
    if not isinstance(examples, Examples):
        raise InputError(f"expected archsweep.Examples, received {type(examples).__name__}")
    inputs = _to_numeric_array("inputs", examples.inputs)
    if count is not None and len(inputs) != count:
        raise InputError(f"draw() returned {len(inputs)} examples instead of {count}")
    inputs = _match_shape("inputs", inputs, (len(inputs), *shapes.input_shape))
    _check_finite("inputs", inputs)
    if shapes.indices is not None:
        _check_integer_range("inputs with shapes().indices", inputs, 0, shapes.indices - 1)
    lengths, step_mask = None, None
    if examples.lengths is not None:
        lengths, step_mask = _validate_lengths(shapes, examples.lengths, inputs)

    name = f"targets of kind {shapes.kind}"
    targets = _to_numeric_array(name, examples.targets)
    targets = _match_shape(name, targets, (len(inputs), *_get_target_shape(shapes, targets.ndim)))
    mask = _validate_mask(examples.target_mask, targets, step_mask if shapes.per_step else None)
    if mask is not None:
        targets = np.where(mask, targets, np.zeros((), targets.dtype))
    _check_finite(name, targets)
    if not shapes.is_real:
        _check_integer_range(name, targets, 0, shapes.class_count - 1 if shapes.class_count else 1)
        if targets.dtype.kind not in "iu":
            targets = targets.astype("uint8" if shapes.is_binary else "int32")

    fields = {key: np.atleast_1d(values) for key, values in examples.fields.items()}
    for key, values in fields.items():
        if len(values) != len(inputs):
            raise InputError(f"fields[{key!r}]: expected {len(inputs)} rows, not {len(values)}")
    return Examples(inputs, targets, lengths, mask, fields)


def validate_predictions(name: str, predictions: Array, examples: Examples) -> Array:
    """Return the `predictions` of the baseline `name`, shaped as the targets of `examples`."""
    predictions = _match_shape(name, _to_numeric_array(name, predictions), examples.targets.shape)
    if examples.target_mask is not None:
        predictions = np.where(examples.target_mask, predictions, 0)
    _check_finite(name, predictions)
    return predictions


def check_scaling(shapes: Shapes, scaling: Scaling, examples: Examples) -> None:
    """Raise InputError unless `scaling` is invertible on `examples` of `shapes`."""
    if not isinstance(scaling, Scaling):
        raise InputError(f"scaling() must return archsweep.Scaling, not {type(scaling).__name__}")
    if (scaling.target_mean is None) != (scaling.target_scale is None):
        raise InputError("scaling() must return both target_mean and target_scale, or neither")
    if scaling.target_mean is not None and not shapes.is_real:
        raise InputError(f"scaling() cannot scale targets of kind {shapes.kind}")
    for key, value in vars(scaling).items():
        if value is None and key not in ("input_mean", "input_scale"):
            continue
        name = f"scaling().{key}"
        values = _to_numeric_array(name, value)
        row = (examples.inputs if key.startswith("input") else examples.targets)[:1]
        try:
            np.broadcast_to(values, row.shape)
        except ValueError:
            raise InputError(
                f"{name}: the shape {values.shape} does not broadcast to {row.shape[1:]}"
            ) from None
        _check_finite(name, values)
        if key.endswith("scale"):
            _check_values(name, values, values > 0, "be positive")


def _get_target_shape(shapes: Shapes, dimension_count: int) -> tuple[int, ...]:
    """Return the shape of one example's targets, given the `dimension_count` of their array."""
    if shapes.kind in ("label", "class"):
        return ()
    if not (step_count := (shapes.length or 0) * shapes.per_step):
        return (shapes.outputs,)
    if not shapes.is_real:
        return (step_count,)
    return (step_count, shapes.outputs) if dimension_count == 3 else (shapes.output_size,)


def _validate_lengths(shapes: Shapes, value: Array, inputs: Array) -> tuple[Array, Array]:
    """Return the lengths `value` as integers, and the step mask of `inputs`."""
    if shapes.length is None:
        raise InputError("examples have lengths, but shapes().length is None")
    lengths = _match_shape("lengths", _to_numeric_array("lengths", value), (len(inputs),))
    _check_integer_range("lengths", lengths, 1, shapes.length)
    step_mask = np.arange(shapes.length) < lengths[:, None]
    is_valid = step_mask.reshape(*step_mask.shape, *[1] * (inputs.ndim - 2)) | (inputs == 0)
    _check_values("inputs", inputs, is_valid, "be zero past their lengths")
    return lengths.astype(int), step_mask


def _validate_mask(value: Array | None, targets: Array, step_mask: Array | None) -> Array | None:
    """Return the target mask `value` as booleans. `step_mask` is given for per-step targets."""
    is_unpadded = None
    if step_mask is not None:
        targets_per_step = np.prod(targets.shape[1:]) // step_mask.shape[1]
        is_unpadded = step_mask.repeat(targets_per_step, axis=1).reshape(targets.shape)
    if value is None:
        return is_unpadded
    mask = _match_shape("target_mask", _to_numeric_array("target_mask", value), targets.shape)
    _check_values("target_mask", mask, (mask == 0) | (mask == 1), "be booleans, or 0 and 1")
    mask = mask.astype(bool, copy=False)
    if is_unpadded is not None:
        _check_values("target_mask", mask, is_unpadded | ~mask, "be false past the inputs' lengths")
    return mask


def _to_numeric_array(name: str, value: object) -> Array:
    try:
        array = np.atleast_1d(np.asarray(value))
    except ValueError:
        raise InputError(f"{name} must be one array, with rows padded to equal length") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers, not {array.dtype}")
    return array


def _match_shape(name: str, array: Array, expected: tuple[int, ...]) -> Array:
    """Return `array` in the shape `expected`, from which only a last axis of size 1 may differ."""
    if array.shape not in (expected, (*expected, 1)) and (*array.shape, 1) != expected:
        raise InputError(f"{name}: expected the shape {expected}, not {array.shape}")
    return array.reshape(expected)


def _check_finite(name: str, values: Array) -> None:
    if values.dtype.kind == "f":
        is_finite = np.abs(values) <= _FLOAT32_MAX
        _check_values(name, values, is_finite, "not be NaN, or infinite in float32")


def _check_integer_range(name: str, values: Array, minimum: int, maximum: int) -> None:
    is_valid = (values >= minimum) & (values <= maximum)
    if values.dtype.kind == "f":
        is_valid &= np.floor(values) == values
    _check_values(name, values, is_valid, f"be integers in {minimum}..{maximum}")


def _check_values(name: str, values: Array, is_valid: Array, requirement: str) -> None:
    if not is_valid.all():
        row, *rest = map(int, np.unravel_index(is_valid.argmin(), is_valid.shape))
        location = f" at index {rest}" if rest else ""
        raise InputError(
            f"{name} must {requirement}, but row {row} has {values[row, *rest]}{location}"
        )
