"""Rejects a setting that takes effect in none of the trials that its table reaches."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.data.datasets import Dataset
from archsweep.planning.study import Entry, Search, Study
from archsweep.planning.validation import TaskInfo
from archsweep.utils.errors import InputError


@dataclass(frozen=True)
class _Context:
    """The settings of one configuration on one task."""

    task: Task
    info: TaskInfo
    training: Training
    search: Search


type _Conditions = dict[str, tuple[str, Callable[[_Context], object]]]
"""By setting: what it requires, and whether that holds. Any other setting always takes effect."""

_LABEL_CONDITION = "a task of kind label", lambda context: context.info.shapes.kind == "label"
_TRAINING_CONDITIONS: _Conditions = {
    "positive_weight": _LABEL_CONDITION,
    "threshold": _LABEL_CONDITION,
    "decay_share": (
        'schedule = "linear" or "cosine"',
        lambda context: context.training.schedule != "constant",
    ),
    "cohort": ("training without a curriculum", lambda context: not context.training.curriculum),
    "patience": (
        "more epochs than that, or restore_best",
        lambda context: (
            context.training.restores_best
            or (context.training.patience or 0) < context.training.epochs
        ),
    ),
}
_TASK_CONDITIONS: _Conditions = {
    "split": ("a task without folds", lambda context: not context.info.fold_count),
    "folds": ("get_fold_count() to return it", lambda context: context.info.fold_count),
    "test_samples": (
        "test_lengths or tests",
        lambda context: context.task.test_lengths or context.task.tests,
    ),
    "samples": (
        "a task that draws its data set",
        lambda context: _changes_data(context.task, samples=context.task.samples // 2 or 2),
    ),
    "data_seed": (
        "a task that draws its data set",
        lambda context: _changes_data(context.task, data_seed=(context.task.data_seed or 0) + 1),
    ),
}
_SEARCH_CONDITIONS: _Conditions = {
    "keep": ("halving", lambda context: context.search.halving),
    "sample_seed": ("sample", lambda context: context.search.sample),
    "halving": (
        "an epoch below training.epochs",
        lambda context: min(context.search.halving, default=0) < context.training.epochs,
    ),
}


class SettingUsage:
    """Tracks which of the conditional settings that `study` gives take effect."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._unmet_requirements: dict[tuple[str, str], str | None] = {}
        """By table and setting. None: it takes effect."""

    def add_task(self, entry: Entry, task: Task, info: TaskInfo) -> None:
        """Record the settings of `task`, a point of `entry` with `info`."""
        context = _Context(task, info, Training(), self._study.search)
        keys = _list_given_keys(task, _TASK_CONDITIONS)
        self._evaluate_conditions(entry.location, keys, _TASK_CONDITIONS, context)

    def add_training(
        self, entries: tuple[Entry, Entry], task: Task, info: TaskInfo, training: Training
    ) -> None:
        """Record `training` on `task` with `info`. `entries` are the model's and the task's."""
        search = self._study.search
        context = _Context(task, info, training, search)
        for key in _list_given_keys(training, _TRAINING_CONDITIONS):
            tables = (f"{one.location}: training" for one in entries if key in one.training.keys)
            self._evaluate_conditions(
                next(tables, "training"), [key], _TRAINING_CONDITIONS, context
            )
        keys = _list_given_keys(search, _SEARCH_CONDITIONS)
        self._evaluate_conditions("search", keys, _SEARCH_CONDITIONS, context)

    def check_settings(self) -> None:
        """Raise InputError for the first setting that has taken effect nowhere."""
        for (table, key), requirement in self._unmet_requirements.items():
            if requirement is not None:
                raise InputError(f"{table}: {key} has no effect, as it requires {requirement}")

    def _evaluate_conditions(
        self, table: str, keys: Iterable[str], conditions: _Conditions, context: _Context
    ) -> None:
        for key in keys:
            requirement, is_met = conditions[key]
            if self._unmet_requirements.setdefault((table, key), requirement) and is_met(context):
                self._unmet_requirements[table, key] = None


def _list_given_keys(settings: Task | Training | Search, keys: Iterable[str]) -> list[str]:
    given = settings.model_fields_set
    return [key for key in keys if key in given and getattr(settings, key) is not None]


def _changes_data(task: Task, **changes: int) -> bool:
    """Return whether the settings `changes` alter the data. An own `dataset` may read them."""
    if not task.has_fixed_dataset:
        return True
    try:
        changed_digest = _compute_digest(task.replace(**changes))
    except InputError:
        return not task.is_built_in
    return changed_digest != _compute_digest(task)


def _compute_digest(task: Task) -> str:
    return Dataset(task, task.data_seed or 0).compute_digest()
