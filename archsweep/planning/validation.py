"""Rejects tasks, training settings and combinations that cannot train, without importing Keras."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from archsweep.core.builder import Builder
from archsweep.core.examples import Shapes
from archsweep.core.metrics import get_column_name
from archsweep.core.settings import to_json_value, validate_settings
from archsweep.core.task import Task
from archsweep.core.training import NameOrCallable, Training
from archsweep.core.trial import Component
from archsweep.data.baselines import predict_rules
from archsweep.data.datasets import create_test_tasks, get_breakdown_field
from archsweep.data.partition import compute_split_sizes
from archsweep.data.splits import STANDARD_SPLITS, Splits
from archsweep.data.validation import check_dataset_size, draw_examples
from archsweep.planning.columns import list_result_columns
from archsweep.planning.keras_compatibility import check_keras_names
from archsweep.planning.keras_names import resolve_keras_name
from archsweep.planning.user_modules import load_attribute
from archsweep.utils import limits
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError, resolve_name
from archsweep.utils.fingerprint import compute_digest

_CURRICULUM_CHECK_COUNT = 64
_CLIPPING_ARGUMENTS = ("clipnorm", "clipvalue", "global_clipnorm")
_KERAS_MODULES = {
    "optimizer": ("optimizers", "optimizer"),
    "loss": ("losses", "loss"),
    "metrics": ("metrics", "name under metrics"),
}
"""By setting: the module of Keras that has its names, and its description in an error."""


@dataclass(frozen=True)
class TaskInfo:
    """The properties of a task that planning needs."""

    shapes: Shapes
    example_count: int
    has_other_lengths: bool
    """Whether a further test split has inputs of another length."""
    fold_count: int | None
    note: str
    digest: str
    sizes: dict[int, dict[str, int]] = field(default_factory=dict)
    """For a fixed data set, by each seed whose splits are valid: their sizes in the first fold."""


def inspect_task(task: Task) -> TaskInfo:
    """Validate the sizes and further splits of `task`, and return its properties."""
    shapes = task.shapes()
    example_count = len(task.dataset()) if task.has_fixed_dataset else task.samples
    check_dataset_size("samples", task, example_count)
    for split, size in compute_split_sizes(task, example_count).items():
        if size < 1:
            raise InputError(f"samples: {example_count} examples leave none for the {split} split")
    for name, changes in task.tests.items():
        if name in (*STANDARD_SPLITS, "unseen"):
            raise InputError(f"tests: the name {name!r} is reserved for a standard split")
        for key in changes:
            if resolve_name(key, type(task).model_fields, "setting") in Task.model_fields:
                raise InputError(f"tests.{name}: {key} has no effect there. Set it on the task")
    has_other_lengths = False
    for name, test_task in create_test_tasks(task).items():
        check_dataset_size(f"test_samples of {name}", test_task, task.test_samples)
        test_shapes = test_task.shapes()
        with error_context(f"the split {name}"):
            _check_same_targets(shapes, test_shapes)
        has_other_lengths |= test_shapes.length != shapes.length
    for name in task.breakdown:
        rng = np.random.default_rng(0)
        get_breakdown_field(task.dataset() if task.has_fixed_dataset else task.draw(rng, 2), name)
    fold_count = task.get_fold_count()
    return TaskInfo(
        shapes, example_count, has_other_lengths, fold_count, task.note(), task.digest()
    )


def measure_splits(task: Component[Task], seed: int) -> dict[str, int]:
    """Validate the splits of `task` for `seed` in every fold, and return the first fold's sizes."""
    rows = [Splits(task, seed, fold).rows for fold in range(task.value.get_fold_count() or 1)]
    return dict(zip(STANDARD_SPLITS, map(len, rows[0]), strict=True))


def check_task_data(task: Component[Task], seed: int, trainings: Iterable[Training]) -> None:
    """Validate the splits of `task` for `seed`, and its draws for the curricula of `trainings`."""
    if task.value.is_built_in:
        return
    splits = Splits(task, seed, fold=0)
    predict_rules(task.value, splits.by_name["val"])
    for length in {length for training in trainings for length in training.curriculum}:
        with error_context(f"curriculum length {length}"):
            sized_task = task.value.sized(1, length)
            _check_same_targets(task.value.shapes(), sized_task.shapes())
            draw_examples(sized_task, np.random.default_rng(0), _CURRICULUM_CHECK_COUNT)


def _check_same_targets(shapes: Shapes, variant: Shapes) -> None:
    """Raise InputError unless a model of `shapes` also suits examples of `variant`."""
    for name in ("kind", "features", "outputs", "per_step"):
        if (expected := getattr(shapes, name)) != (received := getattr(variant, name)):
            raise InputError(
                f"it has other features or classes than the task: {name} is {received}, "
                f"not {expected}"
            )


def create_training(settings: Mapping[str, object], directory: Path | None) -> Component[Training]:
    """Validate `settings`, and load the files that they name from `directory`.

    If `directory` is None, only Keras' own names are accepted.
    """
    unresolved = validate_settings(Training, settings)

    def resolve(reference: NameOrCallable, key: str) -> NameOrCallable:
        if not isinstance(reference, str):
            return reference
        if ":" in reference and directory is not None:
            if not callable(definition := load_attribute(reference, directory)):
                raise InputError(f"{key}: {reference} is not a function or class")
            return definition
        return resolve_keras_name(reference, *_KERAS_MODULES[key])

    training = unresolved.resolve_names(resolve)
    if len(training.curriculum) >= training.epochs:
        raise InputError("curriculum: there must be more epochs than lengths")
    explicit = to_json_value({key: getattr(training, key) for key in settings})
    is_installed = not any(map(callable, (training.optimizer, training.loss, *training.metrics)))
    key = compute_digest(dict(training) | {"restore_best": training.restores_best})
    return Component("training", training, explicit, key, is_installed)


def _check_conflicts(training: Training) -> None:
    """Raise InputError if two settings of `training` control the same thing."""
    arguments = {key for key, value in training.optimizer_settings.items() if value is not None}
    if "learning_rate" in training.optimizer_settings:
        raise InputError("optimizer_settings: write learning_rate directly under training")
    if "decay" in arguments:
        raise InputError("optimizer_settings: Keras ignores decay. Use schedule or weight_decay")
    conflicts = {"clip_norm": _CLIPPING_ARGUMENTS, "weight_decay": ("weight_decay",)}
    for key, names in conflicts.items():
        if getattr(training, key) is not None and (given := arguments.intersection(names)):
            raise InputError(f"{key} conflicts with optimizer_settings.{min(given)}. Remove one")
    names = tuple(map(get_column_name, training.metrics))
    for index, name in enumerate(names):
        if name in list_result_columns():
            raise InputError(f"metrics: {name} is the name of a standard score or result column")
        if name in list_result_columns(names[:index] + names[index + 1 :]):
            raise InputError(f"metrics: two metrics would both write the column {name}. Rename one")


def check_combination(task: Task, info: TaskInfo, builder: Builder, training: Training) -> None:
    """Raise InputError if `builder` cannot train with `training` on `task`, described by `info`."""
    shapes = info.shapes
    builder.check(shapes)
    _check_conflicts(training)
    check_keras_names(training, shapes)
    if (training.fresh or training.curriculum) and task.has_fixed_dataset:
        raise InputError("fresh and curriculum need a task that can draw new examples")
    for length in training.curriculum:
        check_dataset_size("curriculum", task.sized(1, length), info.example_count)
    if not builder.any_length and (info.has_other_lengths or training.curriculum):
        setting = "curriculum" if training.curriculum else "test_lengths or tests"
        raise InputError(
            f"the model has any_length=False, but {setting} requires variable-length inputs"
        )
    # Two copies of the weights, gradients and optimizer state; and each step's activations.
    parameter_count = builder.parameters(shapes) or 0
    row_count = min(training.batch_size, info.example_count) * (shapes.length or 1)
    byte_count = 40 * parameter_count + 40 * row_count * parameter_count**0.5
    limits.check_memory(f"a model of {parameter_count:,} parameters", byte_count)
    if training.cohort:
        byte_count += 5 * info.example_count * shapes.input_size  # each trial has its own examples
        limits.check_memory(f"cohort: {training.cohort:,} trials", training.cohort * byte_count)
