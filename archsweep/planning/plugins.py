"""Finds tasks and builders: by entry point, as file.py:Name, or as Python objects."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Literal

import numpy as np

from archsweep.core.builder import Builder, FunctionBuilder
from archsweep.core.settings import Settings, list_opaque_settings, to_json_value, validate_settings
from archsweep.core.task import Task
from archsweep.core.trial import Component
from archsweep.data.datasets import compute_data_digest, load_dataset
from archsweep.planning.user_modules import load_attribute
from archsweep.utils import libraries
from archsweep.utils.environment import check_keras_configuration
from archsweep.utils.errors import InputError, resolve_name
from archsweep.utils.file_recording import list_contents, record_files
from archsweep.utils.fingerprint import compute_digest
from archsweep.utils.state_digest import compute_state_digest, locate_path
from archsweep.utils.user_imports import track_imports

_PROBE_EXAMPLE_COUNT = 64

type Group = Literal["tasks", "models"]
type Definition = type[Task] | type[Builder] | Callable[..., object]
"""A subclass of Task or Builder, or a function that builds a model."""


@dataclass(frozen=True)
class Plugin:
    """A task or model definition, before it has settings."""

    name: str
    definition: Definition
    is_installed: bool
    """Whether `name` is an entry point."""
    file_directory: str = ""
    """That of a file.py, as the study writes it. Equal code may read other files in another."""

    @property
    def is_built_in(self) -> bool:
        """Whether its class ships with archsweep, so that the hash of that source covers it."""
        return isinstance(self.definition, type) and self._package in libraries.OWN_PACKAGES

    @cached_property
    def code_key(self) -> str:
        """A hash of the definition, as it is before its first instance runs."""
        if self.is_built_in:
            return compute_digest(self.definition.__module__, self.definition.__qualname__)
        source_digest = ""
        if self.is_installed and libraries.is_library_module(sys.modules.get(self._package)):
            source_digest = libraries.compute_source_digest(self._package)
        return compute_state_digest(self.definition, source_digest, self.file_directory)

    @property
    def _package(self) -> str:
        return libraries.get_package_name(getattr(self.definition, "__module__", None))

    @cached_property
    def setting_names(self) -> list[str]:
        if isinstance(self.definition, type) and issubclass(self.definition, Settings):
            return list(self.definition.model_fields)
        return list(self._signature.parameters)[1:]

    @cached_property
    def opaque_names(self) -> set[str]:
        """A task's settings that hold data. The key counts them through `Task.digest`."""
        if isinstance(self.definition, type) and issubclass(self.definition, Task):
            return list_opaque_settings(self.definition)
        return set()

    def split_settings(
        self, settings: Mapping[str, object]
    ) -> tuple[dict[str, object], dict[str, object]]:
        """Return the `settings` that are not opaque, and those that are."""
        names = {name.casefold(): name for name in self.opaque_names}
        return (
            {key: one for key, one in settings.items() if key.casefold() not in names},
            {
                names[key.casefold()]: one
                for key, one in settings.items()
                if key.casefold() in names
            },
        )

    @cached_property
    def _signature(self) -> inspect.Signature:
        # Its annotations may name Keras, which the function imports only when it is called.
        return inspect.signature(self.definition, annotation_format=Format.FORWARDREF)

    def create_component(self, settings: Mapping[str, object], directory: Path) -> Component:
        """Instantiate the task or builder. Paths in `settings` are relative to `directory`."""
        code_key = self.code_key
        if self.is_built_in:
            value, explicit, all_settings = self.instantiate(settings, directory)
            key, data_key = _compute_built_in_key(code_key, value, all_settings), ""
        else:
            with track_imports(), record_files() as files:
                value, explicit, all_settings = self.instantiate(settings, directory)
                locations = _locate_paths(all_settings, directory)
                key = compute_digest(code_key, locations, compute_state_digest(all_settings))
                if isinstance(value, Task):
                    data_key, behavior_key = _probe_task(Component(self.name, value, {}, key))
                else:
                    check_keras_configuration()
                    data_key = behavior_key = ""
            key = compute_digest(key, data_key, behavior_key, list_contents(files))
        # An export draws the examples of an installed task again, from its stored settings.
        lacks_settings = len(explicit) < len(settings) and not value.has_fixed_dataset  # type: ignore[union-attr]
        is_installed, explicit_json = (
            self.is_installed and not lacks_settings,
            to_json_value(explicit),
        )
        return Component(self.name, value, explicit_json, key, is_installed, code_key, data_key)

    def instantiate(
        self, settings: Mapping[str, object], directory: Path
    ) -> tuple[Task | Builder, Mapping[str, object], dict[str, object]]:
        """Return the task or builder, its validated `settings`, and those with the defaults.

        Both omit opaque settings. It computes no key, and so draws no examples. Paths are relative
        to `directory`.
        """
        if isinstance(self.definition, type):
            value: Task | Builder = validate_settings(self.definition, settings, directory)
            explicit = {name: getattr(value, name) for name in self.split_settings(settings)[0]}
            return value, explicit, self.split_settings(dict(value))[0]
        try:
            arguments = self._signature.bind(None, **settings)
        except TypeError as error:
            raise InputError(f"{self.name}(shapes, ...): {error}") from None
        arguments.apply_defaults()
        builder = FunctionBuilder(function=self.definition, arguments=dict(settings))
        return builder, settings, arguments.arguments


def _compute_built_in_key(code_key: str, value: Task | Builder, settings: dict[str, object]) -> str:
    if not isinstance(value, Task):
        return compute_digest(code_key, settings)
    # A file counts by `digest`, and by its suffix, which selects the reader.
    settings = {
        name: one.suffix if isinstance(one, Path) else one for name, one in settings.items()
    }
    # A table's default fold count needs its rows. It follows from them, unless `split` is given.
    folds = "split" in value.model_fields_set if value.has_fixed_dataset else value.get_fold_count()
    return compute_digest(code_key, settings, value.digest(), folds)


def _locate_paths(value: object, directory: Path) -> object:
    """Return `value` with each path as text, so that two files of one name are two settings."""
    if isinstance(value, dict):
        return {key: _locate_paths(item, directory) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_locate_paths(item, directory) for item in value]
    return locate_path(value, directory).as_posix() if isinstance(value, Path) else value


def _probe_task(component: Component[Task]) -> tuple[str, str]:
    """Return a hash of the examples of `component`, and one of what its other methods return."""
    task = component.value
    data_key, dataset = compute_data_digest(component), load_dataset(component).examples
    examples = dataset[np.arange(len(dataset))[:_PROBE_EXAMPLE_COUNT]]
    rules = task.baselines(examples), task.ceiling(examples)
    results = task.shapes(), task.digest(), task.get_fold_count(), task.scaling(dataset), rules
    return data_key, compute_state_digest(results)


@cache
def list_entry_points(group: Group) -> dict[str, EntryPoint]:
    """Return the installed plugins of `group`, by name."""
    return {point.name: point for point in sorted(entry_points(group=f"archsweep.{group}"))}


def load_installed_plugin(group: Group, name: str) -> Plugin:
    """Load the entry point `name` of `group`. A stored name can thus reach no other code."""
    name = resolve_name(name, list_entry_points(group), group.removesuffix("s"))
    definition = list_entry_points(group)[name].load()
    return Plugin(name, _validate_definition(group, name, definition), is_installed=True)


def find_plugin(group: Group, reference: object, directory: Path) -> Plugin:
    """Return the plugin of `group` for `reference`.

    Args:
        group: Whether a task or a model is expected.
        reference: The name of an entry point, a file.py:Name, or the class or function itself.
        directory: The base of a relative file name.
    """
    if isinstance(reference, str) and ":" not in reference:
        return load_installed_plugin(group, reference)
    definition = load_attribute(reference, directory) if isinstance(reference, str) else reference
    name = getattr(definition, "__name__", group.removesuffix("s"))
    file = reference.rpartition(":")[0].strip() if isinstance(reference, str) else ""
    file_directory = locate_path((directory / file).parent, directory).as_posix() if file else ""
    return Plugin(name, _validate_definition(group, name, definition), False, file_directory)


def _validate_definition(group: Group, name: str, definition: object) -> Definition:
    base = Task if group == "tasks" else Builder
    if isinstance(definition, type) and issubclass(definition, base):
        if missing := sorted(getattr(definition, "__abstractmethods__", ())):
            raise InputError(f"{name} must define {' and '.join(missing)}")
    elif group == "tasks" or isinstance(definition, type | Settings) or not callable(definition):
        alternative = ", or a function that returns a Keras model" if group == "models" else ""
        expected = f"a subclass of archsweep.{base.__name__}{alternative}"
        raise InputError(f"expected {expected}, received {definition!r}")
    elif type(definition).__module__.startswith("keras"):
        raise InputError("expected a function that returns a new Keras model, received a model")
    return definition
