"""Applies `--set KEY=VALUE` overrides to a study."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace

from archsweep.core.settings import Json, JsonObject, validate_settings
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.planning.grid import Grid, normalize_value
from archsweep.planning.study import SECTIONS, Entry, Study, parse_seeds
from archsweep.utils.errors import InputError, resolve_name


def parse_overrides(assignments: Sequence[str]) -> JsonObject:
    """Parse KEY=VALUE `assignments`. A value that is not valid TOML is a string."""
    overrides = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as training.epochs=3")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError, RecursionError:
            overrides[key] = None if text.lower() == "none" else text
    return overrides


def apply_override(study: Study, path: list[str], value: Json) -> Study:
    """Return `study` with `value` at `path`, such as ["models", "gru", "units"]."""
    section = resolve_name(path[0], SECTIONS, "key")
    if section != "tasks":  # `_update_entry` leaves a task's opaque settings as they are
        value = normalize_value(value)
    if section in ("tasks", "models"):
        if len(path) < 3:
            raise InputError(f"expected {section}.NAME.SETTING")
        entries: list[Entry] = getattr(study, section)
        names = sorted({name for entry in entries for name in entry.names})
        name = resolve_name(path[1], names, f"name under {section}")
        table = _nest_value(path[2:], value)
        value = [_update_entry(entry, table) if name in entry.names else entry for entry in entries]
    elif section == "training":
        grid = Grid.parse(_nest_value(path[1:], value), Training.model_fields)
        tasks, models = (
            [replace(entry, training=entry.training.drop_keys(grid.keys)) for entry in entries]
            for entries in (study.tasks, study.models)
        )
        return replace(
            study, training=_merge_grids(study.training, grid, Training), tasks=tasks, models=models
        )
    elif section in ("search", "report"):
        settings = getattr(study, section)
        table = {key: getattr(settings, key) for key in settings.model_fields_set}
        for key, item in _nest_value(path[1:], value).items():
            table[resolve_name(key, type(settings).model_fields, "setting")] = item
        given = {key: item for key, item in table.items() if item is not None}
        value = validate_settings(type(settings), given)
    else:
        value = parse_seeds(value) if section == "seeds" else str(value)
    return replace(study, **{section: value})


def _update_entry(entry: Entry, table: JsonObject) -> Entry:
    settings, opaque_settings = entry.plugin.split_settings(table)
    table = normalize_value(settings)
    if "training" in table:
        grid = Grid.parse(table["training"], Training.model_fields)
        return replace(entry, training=entry.training | grid)
    grid = Grid.parse(table, entry.plugin.setting_names)
    return replace(
        entry,
        grid=_merge_grids(entry.grid, grid, Task),
        opaque_settings=entry.opaque_settings | opaque_settings,
    )


def _merge_grids(base: Grid, overrides: Grid, owner: type[Task | Training]) -> Grid:
    """Return `base` with `overrides`, in which None removes a setting of the class `owner`."""
    unset = {key for key, value in overrides.fixed.items() if value is None}
    return (base | overrides).drop_keys(unset.intersection(owner.model_fields))


def _nest_value(path: list[str], value: Json) -> Json:
    return {path[0]: _nest_value(path[1:], value)} if path else value
