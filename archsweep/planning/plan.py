"""Expands a study into labelled trials."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import product

from archsweep.core.metadata import StudyMetadata, TaskMetadata
from archsweep.core.metrics import get_column_name, get_default_metric, list_standard_metrics
from archsweep.core.settings import JsonObject, to_json_value
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.core.trial import Component, Trial, TrialLabels
from archsweep.data.partition import compute_split_sizes
from archsweep.planning.columns import assign_axis_columns
from archsweep.planning.configurations import Configuration, ConfigurationSpace
from archsweep.planning.directions import assign_directions
from archsweep.planning.grid import Grid
from archsweep.planning.naming import Namer
from archsweep.planning.study import Entry, Study
from archsweep.planning.task_info_cache import TaskInfoCache
from archsweep.planning.unused_settings import SettingUsage
from archsweep.planning.validation import TaskInfo, check_task_data, create_training
from archsweep.utils import environment, limits
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError, resolve_name

type _Owners = dict[str, tuple[Component, Grid]]
"""The task, model and training of a configuration, each with the grid that it is a point of."""


@dataclass
class Plan:
    """The trials of `study`, to be trained on `backend`."""

    study: Study
    backend: str
    trials: list[Trial] = field(default_factory=list)
    tasks: dict[str, TaskMetadata] = field(default_factory=dict)
    """By task label."""
    task_infos: TaskInfoCache = field(default_factory=TaskInfoCache)

    @property
    def metadata(self) -> StudyMetadata:
        study = self.study
        trial_count = len(self.trials)
        return StudyMetadata(study.name, study.description, trial_count, study.seeds, study.report)


def create_plan(study: Study, task_infos: TaskInfoCache | None = None) -> Plan:
    """Validate every setting of `study`, and list each distinct trial once.

    A table that is in `task_infos` is not parsed.
    """
    plan = Plan(study, environment.get_backend(), task_infos=task_infos or TaskInfoCache())
    with error_context(study.location):
        _check_references(study)
        _Planner(plan).add_trials()
        if study.report.reference is not None:
            names = dict.fromkeys(trial.labels.configuration for trial in plan.trials)
            resolve_name(study.report.reference, names, "configuration under report.reference")
    return plan


def _check_references(study: Study) -> None:
    """Check the task names under a model's `tasks`, and the keys under `search.exclude`."""
    task_names = sorted({name for task in study.tasks for name in task.names})
    for model in study.models:
        for name in model.tasks or ():
            resolve_name(name, task_names, f"task under {model.location}")
    keys = [key for entry in (*study.tasks, *study.models) for key in entry.plugin.setting_names]
    keys += [*Training.model_fields, "task", "model"]
    for key in {key for table in study.search.exclude for key in table}.difference(keys):
        raise InputError(f"search.exclude: write {resolve_name(key, keys, 'key under exclude')}")


def _list_custom_metrics(study: Study) -> set[str]:
    """Return the column names of the metrics in all training tables of `study`."""
    names: set[str] = set()
    for owner, grid in study.list_grids():
        if owner == "training" and "metrics" in grid.keys:
            metrics_grid = grid.drop_keys(grid.keys - {"metrics"})
            for index in range(metrics_grid.count_points()):
                with error_context("training"):
                    training = create_training(metrics_grid.get_point(index), study.directory)
                names.update(training.value.metric_references)
    return names


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._study = plan, plan.study
        self._namer, self._usage = Namer(plan.study), SettingUsage(plan.study)
        self._columns = assign_axis_columns(plan.study, _list_custom_metrics(plan.study))
        self._trainings: dict[str, dict[int, Training]] = defaultdict(dict)
        """By task label, then by identity."""
        self._libraries = environment.describe_libraries(plan.backend)
        self._component_keys: set[tuple[str, str, str]] = set()
        self._names: set[tuple[str, str, str]] = set()

    def add_trials(self) -> None:
        study, space = self._study, ConfigurationSpace(self._study, self._namer)
        count = sum(
            entry.grid.count_points() * space.count_configurations(entry) for entry in study.tasks
        )
        limits.check_limit("the count of trials", count * len(study.seeds), limits.MAX_TRIALS)
        name_counts = Counter(entry.label or entry.plugin.name for entry in study.tasks)
        entries_by_label: dict[str, Entry] = {}
        for entry in study.tasks:
            is_ambiguous = name_counts[entry.label or entry.plugin.name] > 1
            for index in range(entry.grid.count_points()):
                with error_context(entry.location):
                    settings = entry.grid.get_point(index) | entry.opaque_settings
                    task = entry.plugin.create_component(settings, study.directory)
                    info = self._plan.task_infos.load_info(task, study.seeds)
                label = self._namer.format_name(entry, task, include_fixed=is_ambiguous)
                other = entries_by_label.setdefault(label, entry)
                if other is not entry and (entry.opaque_settings or other.opaque_settings):
                    raise InputError(f"two tasks are named {label}. Give each a label")
                points = space.list_configurations(entry, task, info)
                trainings = {id(point.training): point.training.value for point in points}
                self._trainings[label] |= trainings
                with error_context(entry.location):
                    check_task_data(task, study.seeds[0], trainings.values())
                    self._usage.add_task(entry, task.value, info)
                for point in points:
                    training = point.training.value
                    self._usage.add_training((point.entry, entry), task.value, info, training)
                    self._add_configuration(entry, task, info, label, point)
        if not self._plan.trials:
            raise InputError("search: max_parameters and exclude leave nothing to train")
        space.check_exclusions()
        self._usage.check_settings()
        assign_directions(
            self._plan.tasks, {label: group.values() for label, group in self._trainings.items()}
        )

    def _add_configuration(
        self, entry: Entry, task: Component[Task], info: TaskInfo, label: str, point: Configuration
    ) -> None:
        if (keys := (task.key, point.model.key, point.training.key)) in self._component_keys:
            return
        self._component_keys.add(keys)
        owners: _Owners = {
            "task": (task, entry.grid),
            "model": (point.model, point.entry.grid),
            "training": (point.training, point.training_grid),
        }
        metadata = self._register_task(label, task, info, point.training.value)
        labels = self._create_labels(label, point, owners, self._register_axes(metadata, owners))
        shared = task, point.model, point.training, info.shapes, info.example_count
        trials = self._plan.trials
        for seed, fold in product(self._study.seeds, range(info.fold_count or 1)):
            trials.append(Trial(*shared, seed, fold, labels, self._libraries))
        limits.check_limit("the count of trials", len(trials), limits.MAX_TRIALS)

    def _register_axes(self, metadata: TaskMetadata, owners: _Owners) -> JsonObject:
        """Record a configuration's axes in `metadata`, and return its cell for each column."""
        cells = {}
        for (owner, key), column in self._columns.items():
            component, grid = owners[owner]
            value = self._namer.get_json_setting(component, key)
            cells[column] = self._namer.get_cell(component, key)
            if isinstance(value, list) and all(type(item) is int for item in value):
                metadata.list_values.setdefault(column, {})[cells[column]] = value
            columns = metadata.tuned if key in grid.tuned else metadata.axes
            varies_in_task = key in grid.axes and (owner != "task" or key in grid.tuned)
            if varies_in_task and column not in columns:
                columns.append(column)
        return cells

    def _create_labels(
        self, task: str, point: Configuration, owners: _Owners, axes: JsonObject
    ) -> TrialLabels:
        entry = point.entry
        architecture = self._namer.format_name(entry, point.model, include_fixed=True)
        keys = point.training_grid.untuned_axes
        # An entry's own training settings are in its name if they distinguish two entries.
        if entry.label is None and any(
            other.plugin.name == entry.plugin.name and other.training != entry.training
            for other in self._study.models
        ):
            keys += entry.training.fixed
        settings = self._namer.format_settings(point.training, keys)
        configuration = ", ".join([architecture, *settings])
        tuned = ", ".join(
            text
            for component, grid in owners.values()
            for text in self._namer.format_settings(component, sorted(grid.tuned))
        )
        if (task, configuration, tuned) in self._names:
            raise InputError(f"two entries are named {configuration} on {task}. Give each a label")
        self._names.add((task, configuration, tuned))
        model, structure = point.model.name, point.model.value.structure
        return TrialLabels(task, model, architecture, configuration, tuned, structure, axes)

    def _register_task(
        self, label: str, task: Component[Task], info: TaskInfo, training: Training
    ) -> TaskMetadata:
        shapes, tasks = info.shapes, self._plan.tasks
        metrics = [*list_standard_metrics(shapes), *map(get_column_name, training.metrics)]
        rank_by = self._study.rank_by or get_default_metric(shapes)
        rank_by = resolve_name(rank_by, metrics, "rank_by")
        if label not in tasks:
            tasks[label] = TaskMetadata(
                task.name,
                shapes.kind,
                rank_by,
                shapes.output_size,
                to_json_value(task.value),
                note=info.note,
                sizes=info.sizes.get(self._study.seeds[0])
                or compute_split_sizes(task.value, info.example_count),
                data_key=info.digest,
                shares_dataset=task.value.data_seed is not None,
            )
        return tasks[label]
