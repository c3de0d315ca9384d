"""Enumerates the configurations of a study on one task, after the filters of `[search]`."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from archsweep.core.builder import Builder
from archsweep.core.settings import Json, JsonObject, resolve_path, to_json_value
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.core.trial import Component
from archsweep.planning.grid import Grid, WidthSequences
from archsweep.planning.naming import Namer, format_cell, get_setting
from archsweep.planning.study import Entry, Study
from archsweep.planning.validation import TaskInfo, check_combination, create_training
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError
from archsweep.utils.fingerprint import compute_digest

# If one of these is given, even at its default, it can override that of a compiled model.
_COMPILE_SETTINGS = {"optimizer", "optimizer_settings", "learning_rate", "weight_decay"}


@dataclass(frozen=True)
class Configuration:
    """A model with its training settings: one point of `entry` and of `training_grid`."""

    entry: Entry
    training_grid: Grid
    model: Component[Builder]
    training: Component[Training]


class ConfigurationSpace:
    """The configurations of `study`. Tasks share the components that it creates.

    `namer` formats the settings that `search.exclude` is compared with.
    """

    def __init__(self, study: Study, namer: Namer) -> None:
        self._study, self._namer = study, namer
        self._unmatched_exclusions = dict(enumerate(study.search.exclude))
        self._models: dict[tuple[str, int], Component[Builder]] = {}
        self._trainings: dict[tuple[object, ...], Component[Training]] = {}

    def count_configurations(self, task_entry: Entry) -> int:
        """Return an upper bound on the configurations of each task of `task_entry`."""
        total = sum(self._count_points(task_entry))
        return min(total, self._study.search.sample or total)

    def list_configurations(
        self, task_entry: Entry, task: Component[Task], info: TaskInfo
    ) -> list[Configuration]:
        """Return the validated configurations of `task`, a point of `task_entry` with `info`."""
        grids, sizes = self._get_grids(task_entry), self._count_points(task_entry)
        search, limit = self._study.search, self.count_configurations(task_entry)
        if search.sample and self._unmatched_exclusions:  # the sample may miss an entire entry
            for grid in grids:
                self._is_excluded(task_entry, task, self._create_configuration(*grid, 0))
        selected = {}
        for index in _iterate_indices(sum(sizes), search.sample, search.sample_seed):
            grid_index, point_index = 0, index
            while point_index >= sizes[grid_index]:
                grid_index, point_index = grid_index + 1, point_index - sizes[grid_index]
            configuration = self._create_configuration(*grids[grid_index], point_index)
            with error_context(f"{configuration.entry.location} on {task.name}"):
                if not self._is_excluded(
                    task_entry, task, configuration
                ) and self._is_within_budget(info, configuration):
                    builder, training = configuration.model.value, configuration.training.value
                    check_combination(task.value, info, builder, training)
                    selected[index] = configuration
            if len(selected) == limit:
                break
        return [selected[index] for index in sorted(selected)]

    def check_exclusions(self) -> None:
        """Raise InputError if a table of `search.exclude` matched nothing that was listed."""
        for table in self._unmatched_exclusions.values():
            raise InputError(f"search.exclude: {format_cell(to_json_value(table))} matches nothing")

    def _get_grids(self, task_entry: Entry) -> list[tuple[Entry, Grid]]:
        """Return the model entries that run on `task_entry`, each with its training grid."""
        return [
            (model, self._study.training | task_entry.training | model.training)
            for model in self._study.models
            if model.tasks is None or task_entry.names & {name.lower() for name in model.tasks}
        ]

    def _count_points(self, task_entry: Entry) -> list[int]:
        grids = self._get_grids(task_entry)
        return [model.grid.count_points() * training.count_points() for model, training in grids]

    def _create_configuration(self, entry: Entry, training_grid: Grid, index: int) -> Configuration:
        model_index, training_index = divmod(index, training_grid.count_points())
        directory, model_key = self._study.directory, (entry.location, model_index)
        if model_key not in self._models:
            with error_context(entry.location):
                settings = entry.grid.get_point(model_index)
                self._models[model_key] = entry.plugin.create_component(settings, directory)
        settings = training_grid.get_point(training_index)
        may_compile = not self._models[model_key].value.is_built_in
        # Two objects may have one repr, as Keras' metrics do.
        training_key = may_compile, repr(settings), *map(id, settings.values())
        if training_key not in self._trainings:
            with error_context("training"):
                training = create_training(settings, directory)
            if may_compile:
                given = sorted(_COMPILE_SETTINGS & training.value.model_fields_set)
                training = replace(training, key=compute_digest(training.key, given))
            self._trainings[training_key] = training
        model, training = self._models[model_key], self._trainings[training_key]
        return Configuration(entry, training_grid, model, training)

    def _is_excluded(self, task_entry: Entry, task: Component[Task], point: Configuration) -> bool:
        search, components = self._study.search, (task, point.model, point.training)

        def has_setting(key: str, value: Json) -> bool:
            values = [{"task": task.name, "model": point.model.name}.get(key)]
            for component in components:
                values.append(self._namer.get_json_setting(component, key))
                if isinstance(path := get_setting(component, key), Path):
                    is_same = path == resolve_path(str(value), self._study.directory)
                    values.append(value if is_same else path.name)
            return _contains_value(values, value)

        def may_match(table: JsonObject) -> bool:
            """Return whether any point of the same grids may match, sampled or not."""
            grids = task_entry.grid, point.entry.grid, point.training_grid
            return all(
                has_setting(key, value)
                or any(
                    isinstance(axis, WidthSequences) or _contains_value(axis, value)
                    for axis in (grid.axes.get(key, []) for grid in grids)
                )
                for key, value in table.items()
            )

        is_excluded = False
        for index, table in enumerate(search.exclude):
            is_match = all(has_setting(*item) for item in table.items())
            if is_match or (search.sample and may_match(table)):
                self._unmatched_exclusions.pop(index, None)
            is_excluded |= is_match
        return is_excluded

    def _is_within_budget(self, info: TaskInfo, point: Configuration) -> bool:
        search = self._study.search
        if search.max_parameters is None:
            return True
        if (parameter_count := point.model.value.parameters(info.shapes)) is None:
            raise InputError("search.max_parameters needs the builder to define `parameters`")
        return bool(parameter_count <= search.max_parameters)


def _contains_value(values: list[Json], value: Json) -> bool:
    """Return whether one of `values` has the cell of `value`, ignoring case."""
    expected, *cells = (format_cell(to_json_value(item)) for item in (value, *values))
    return any(cell == expected or str(cell).lower() == str(expected).lower() for cell in cells)


def _iterate_indices(total: int, sample_size: int | None, seed: int) -> Iterator[int]:
    """Yield range(`total`) in order or, for a `sample_size`, distinct indices at random."""
    if sample_size is None or sample_size >= total:
        yield from range(total)
        return
    rng, max_draws = random.Random(seed), max(20_000, 20 * sample_size)
    if total <= max_draws:
        yield from rng.sample(range(total), total)
        return
    yield from dict.fromkeys(rng.randrange(total) for _ in range(max_draws))
    raise InputError(
        f"search.sample: {max_draws:,} draws gave fewer than {sample_size} allowed points"
    )
