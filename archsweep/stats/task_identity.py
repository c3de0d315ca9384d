"""Decides whether two runs have the same task under one label."""

import re

from archsweep.core.metadata import TaskMetadata
from archsweep.core.settings import JsonObject

_FURTHER_SPLIT_SETTINGS = ("test_lengths", "tests", "breakdown")
"""These add splits, and change none of the others."""
_PATH = re.compile(r"(?:/|[A-Za-z]:\\).*|.*\.[A-Za-z]\w{1,7}")
"""An absolute path, or a file name with a suffix."""


def describe_task_change(new: TaskMetadata, old: TaskMetadata) -> str:
    """Return how the task `new` differs from `old`, or "" if their scores are comparable.

    A setting that only one has was added by a change of the task's code, and is ignored. So is
    the default `data_seed` of release 0.2.0, which `describe_protocol_change` reports.
    """
    if new.kind != old.kind:
        return f"its kind of target went from {old.kind} to {new.kind}"
    new_settings, old_settings = _flatten_settings(new), _flatten_settings(old)
    if _has_legacy_protocol(new) != _has_legacy_protocol(old):
        for settings in (new_settings, old_settings):
            settings["data_seed"] = settings.get("data_seed") or 0
    paths = [key for key in old_settings if _is_path(old_settings[key], new_settings.get(key))]
    is_content_known = bool(new.data_key and old.data_key)
    for key in paths:  # the directory differs between checkouts
        for settings in (new_settings, old_settings):
            settings[key] = "" if is_content_known else re.split(r"[/\\]", settings[key])[-1]
    changes = [
        f"{key} went from {value} to {new_settings[key]}"
        for key, value in old_settings.items()
        if new_settings.get(key, value) != value
    ]
    if not changes and is_content_known and new.data_key != old.data_key:
        return "the content of its data files differs"
    if not changes and new.name != old.name:
        return f"it went from {old.name} to {new.name}"
    return ", ".join(changes)


def describe_protocol_change(new: TaskMetadata, old: TaskMetadata) -> str:
    """Return a caveat if `new` and `old` are one task that was split differently, or else ""."""
    if _has_legacy_protocol(new) == _has_legacy_protocol(old):
        return ""
    run, legacy, current = ("old", old, new) if _has_legacy_protocol(old) else ("new", new, old)
    text = (
        f"the {run} run is of release 0.2.0, which split one data set by row, so that test inputs "
        "could be trained on. The other run has other splits, which alone can change a score."
    )
    if current.data_key:  # the splits of a file are stratified, with any settings
        return text
    data_seed = legacy.settings.get("data_seed") or 0
    if current.settings["allow_overlap"] and current.settings["data_seed"] == data_seed:
        return ""
    return f"{text} For equal splits, set allow_overlap = true and data_seed = {data_seed}."


def _has_legacy_protocol(task: TaskMetadata) -> bool:
    return "allow_overlap" not in task.settings


def _is_path(*values: object) -> bool:
    return all(isinstance(value, str) and _PATH.fullmatch(value) for value in values)


def _flatten_settings(task: TaskMetadata) -> JsonObject:
    """Return the settings of `task` that define its splits, with a key for each of `tests`."""
    tests = {f"tests.{name}": value for name, value in task.settings.get("tests", {}).items()}
    return tests | {
        key: value for key, value in task.settings.items() if key not in _FURTHER_SPLIT_SETTINGS
    }
