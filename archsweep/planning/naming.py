"""The names of tasks, architectures and axis values in the results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from archsweep.core.builder import FunctionBuilder
from archsweep.core.metrics import get_column_name
from archsweep.core.settings import Json, resolve_path, to_json_value
from archsweep.core.training import Training
from archsweep.core.trial import Component
from archsweep.planning.study import Entry, Study

_TABLE_NAME_KEYS = ("path", "target")


def format_cell(value: Json) -> Json:
    """Return the setting `value` as one cell of a table: [24, 28] becomes "24-28"."""
    if isinstance(value, list):
        return "-".join(str(format_cell(item)) for item in value) or "none"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={format_cell(item)}" for key, item in value.items()) + "}"
    return str(value).lower() if isinstance(value, bool) else value


def get_setting(component: Component, key: str) -> object:
    """Return the setting `key` of `component`, or None if it has none."""
    if isinstance(component.value, FunctionBuilder):
        return component.value.arguments.get(key)
    if isinstance(component.value, Training) and key == "restore_best":
        return component.value.restores_best
    return getattr(component.value, key, None)


class Namer:
    """Formats the settings of `study`, so that different values of one have different text."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._values: dict[tuple[str, str, str], list[object]] = defaultdict(list)
        """By component name, setting and text: the values that would have this text."""

    def get_json_setting(self, component: Component, key: str) -> Json:
        """Return the setting `key` of `component` as a JSON value, or None if it has none."""
        value = get_setting(component, key)
        if isinstance(component.value, Training) and key in ("optimizer", "loss") and value:
            return get_column_name(value).replace("mean_squared_error", "mse")
        return to_json_value(value, self.format_path)

    def get_cell(self, component: Component, key: str) -> Json:
        """Return the cell of the setting `key`. A second value with the same text ends in #2."""
        cell, value = (
            format_cell(self.get_json_setting(component, key)),
            get_setting(component, key),
        )
        if not isinstance(cell, str):
            return cell
        values = self._values[component.name, key, cell]
        index = next((i for i, other in enumerate(values) if _are_equal(value, other)), len(values))
        values[index : index + 1] = [value]
        return f"{cell}#{index + 1}" if index else cell

    def format_settings(self, component: Component, keys: Iterable[str]) -> list[str]:
        """Return "key=value" for each of the settings `keys` of `component`."""
        return [f"{key}={self.get_cell(component, key)}" for key in keys]

    def format_name(self, entry: Entry, component: Component, include_fixed: bool) -> str:
        """Return the name of `component`, a point of `entry`, such as gru(layers=2).

        With `include_fixed`, it lists the fixed settings too, unless the entry has a label.
        """
        keys = entry.grid.untuned_axes
        if include_fixed and entry.label is None:
            keys += self._select_fixed_keys(entry)
        name = entry.plugin.name if entry.label is None else entry.label
        return f"{name}({', '.join(self.format_settings(component, keys))})" if keys else name

    def format_path(self, path: Path) -> str:
        """Return the fewest last parts of `path` that no other path of the study ends in."""
        parts = self._split_path(path)
        others = self._paths_by_name.get(path.name, set()) - {parts}
        for count in range(1, len(parts)):
            if all(other[-count:] != parts[-count:] for other in others):
                return "/".join(parts[-count:])
        return "/".join(parts)

    def _select_fixed_keys(self, entry: Entry) -> Iterable[str]:
        """Return the fixed settings that name `entry`: for a table, its file and its target.

        It returns all of them if another table has the same file and target.
        """

        def get_name(one: Entry) -> list[object]:
            path, target = map(one.grid.fixed.get, _TABLE_NAME_KEYS)
            return [one.plugin.name, path and self._split_path(str(path)), target]

        if entry.plugin.name != "table":
            return entry.grid.fixed
        names = [get_name(other) for other in self._study.tasks if other.label is None]
        if names.count(get_name(entry)) > 1:
            return entry.grid.fixed
        return [key for key, one in entry.grid.fixed.items() if key in _TABLE_NAME_KEYS and one]

    def _split_path(self, value: str | Path) -> tuple[str, ...]:
        directory = self._study.directory
        path = resolve_path(value, directory)
        is_inside = path.is_relative_to(directory)
        return path.relative_to(directory).parts if is_inside else path.parts[1:]

    @cached_property
    def _paths_by_name(self) -> dict[str, set[tuple[str, ...]]]:
        """The parts of every setting of the study that may be a path, by file name."""
        paths = defaultdict(set)
        for text in _iterate_texts([[one.fixed, one.axes] for _, one in self._study.list_grids()]):
            if parts := self._split_path(text):
                paths[parts[-1]].add(parts)
        return paths


def _iterate_texts(value: object) -> Iterator[str | Path]:
    if isinstance(value, str | Path):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_texts(item)


def _are_equal(first: object, second: object) -> bool:
    try:
        return first is second or bool(first == second)
    except ValueError:  # arrays compare elementwise
        return repr(first) == repr(second)
