"""The contract test of a task."""

import json

import numpy as np

from archsweep.core.examples import Examples, Shapes
from archsweep.core.settings import Json
from archsweep.core.task import Task
from archsweep.data.baselines import predict_rules
from archsweep.data.validation import check_scaling, validate_examples
from archsweep.utils.errors import InputError

ROUND_TRIP_COUNT = 8  # examples that pass through describe, encode and decode


def check_task(task: Task) -> None:
    """Raise AssertionError, with the cause, if `task` violates the contract of `Task`.

    It cannot verify the targets. Test those against an independent reference implementation.
    """
    try:
        examples = _check_draw(task)
        _check_examples(task.shapes(), task.dataset())
        _check_derived_values(task, examples)
        _check_round_trip(task, examples)
        _check_sized(task)
    except InputError as error:
        raise AssertionError(str(error)) from error


def _require(condition: object, message: str) -> None:
    if not condition:  # not an assert statement, which `python -O` would remove
        raise AssertionError(message)


def _draw_examples(task: Task, seed: int, count: int = 64) -> Examples:
    return _check_examples(task.shapes(), task.draw(np.random.default_rng(seed), count), count)


def _are_equal(first: Examples, second: Examples) -> bool:
    if first.fields.keys() != second.fields.keys():
        return False
    for name in ("inputs", "targets", "lengths", "target_mask"):
        if not np.array_equal(getattr(first, name), getattr(second, name)):
            return False
    return all(np.array_equal(first.fields[name], second.fields[name]) for name in first.fields)


def _check_draw(task: Task) -> Examples:
    """Check that `task.draw` is a function of its `rng`, and return the examples of one seed."""
    examples = _draw_examples(task, seed=0)
    _require(
        _are_equal(examples, _draw_examples(task, seed=0)),
        "draw() must take all its randomness from `rng`",
    )
    _require(
        not _are_equal(examples, _draw_examples(task, seed=1)),
        "draw() returns the same examples for any `rng`",
    )
    _draw_examples(task, seed=2, count=1)
    return examples


def _check_examples(shapes: Shapes, examples: Examples, count: int | None = None) -> Examples:
    """Return the validated `examples`. Unlike a run, this requires the documented array shapes."""
    validated = validate_examples(shapes, examples, count)
    for name, received, expected in (
        ("inputs", examples.inputs, validated.inputs),
        (f"targets of kind {shapes.kind}", examples.targets, validated.targets),
    ):
        shape = np.shape(received)
        _require(
            shape == expected.shape, f"{name}: expected the shape {expected.shape}, not {shape}"
        )
    if examples.target_mask is not None:
        dtype = np.asarray(examples.target_mask).dtype
        _require(dtype.kind == "b", f"target_mask must be booleans, not {dtype}")
    return validated


def _check_derived_values(task: Task, examples: Examples) -> None:
    """Check the baselines, the ceiling and the scaling of `task` on `examples`."""
    predict_rules(task, examples)
    if (scaling := task.scaling(examples)) is not None:
        check_scaling(task.shapes(), scaling, examples)


def _check_sized(task: Task) -> None:
    try:
        short_task = task.sized(4, 6)
    except InputError:  # the task has no length to vary
        return
    long_task = task.sized(30, 30)
    _require(type(short_task) is type(task), "sized() must return a task of the same class")
    for sized_task in (short_task, long_task):
        _check_derived_values(sized_task, _check_draw(sized_task))
        for name in ("kind", "features", "outputs", "per_step"):
            before, after = getattr(task.shapes(), name), getattr(sized_task.shapes(), name)
            _require(before == after, f"sized() changes shapes().{name} from {before} to {after}")
    # One model serves every length, so a task must also encode inputs longer than it draws.
    _check_round_trip(long_task, _draw_examples(long_task, seed=0), encoding_task=short_task)


def _copy_as_json(method_name: str, value: object) -> Json:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise AssertionError(f"{method_name} must return plain JSON values: {error}") from None


def _check_round_trip(task: Task, examples: Examples, encoding_task: Task | None = None) -> None:
    """Check that the records of `task.describe` encode to the inputs of `examples`.

    Their targets must also decode to a field of the record. `encoding_task` (default: `task`)
    encodes and decodes.
    """
    # `archsweep predict` restores a task from its settings and its memory alone.
    restored_task = (encoding_task or task).replace()
    restored_task.recall(_copy_as_json("memory()", task.memory()))
    describes_target = (
        type(task).decode is not Task.decode and type(task).describe is not Task.describe
    )
    for index in range(ROUND_TRIP_COUNT):
        example = examples[index : index + 1]
        fields = _copy_as_json("describe()", task.describe(example))
        length = None if example.lengths is None else int(example.lengths[0])
        inputs, target = example.inputs[0, :length], np.asarray(example.targets[0])
        if per_step := task.shapes().per_step:
            target = target[: len(inputs) * per_step]
        record = fields | {"input": inputs.tolist()}

        encoded, expected = restored_task.encode(record), inputs
        # Without `lengths`, a shorter task may omit trailing steps that are all zeros.
        if encoding_task and length is None and not inputs[len(encoded) :].any():
            expected = inputs[: len(encoded)]
        _require(
            encoded.shape == expected.shape and np.allclose(encoded, expected),
            f"encode() does not return the unpadded input that describe() shows as {fields}",
        )

        decoded = _copy_as_json("decode()", restored_task.decode(record, target))
        if describes_target:
            _require(
                decoded in fields.values(),
                f"decode() converts the target to {decoded!r}, but describe() shows {fields}",
            )
