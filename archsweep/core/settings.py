"""Typed settings: the base class of tasks, builders and training, and their validation."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from math import isfinite
from numbers import Number
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, Self, TypeAliasType, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from archsweep.utils.errors import InputError, resolve_name

type Json = Any
"""A value that `json.dumps` accepts."""
type JsonObject = dict[str, Json]


class Settings(BaseModel):
    """Frozen, typed fields. A field's docstring is its help text in `archsweep list`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    def replace(self, **changes: object) -> Self:
        """Return a validated copy with the settings in `changes` replaced."""
        explicit = {name: getattr(self, name) for name in self.model_fields_set}
        return validate_settings(type(self), explicit | changes)


def list_opaque_settings(settings_class: type[BaseModel]) -> set[str]:
    """Return the fields of `settings_class` that have `exclude=True`, such as a DataFrame.

    A task's are never converted, printed or stored.
    """
    return {name for name, field in settings_class.model_fields.items() if field.exclude}


def validate_settings[S: BaseModel](
    settings_class: type[S], values: Mapping[str, object], base_directory: Path = Path()
) -> S:
    """Construct settings from user input.

    Args:
        settings_class: The class to instantiate.
        values: The settings, by case-insensitive name.
        base_directory: The directory that relative paths among `values` start from.

    Raises:
        InputError: A name or value is invalid. The message names the key and the cause.
    """
    known, coerced = settings_class.model_fields, {}
    for name, value in values.items():
        key = resolve_name(name, known, "setting")
        coerced[key] = _coerce_value(key, value, known[key].annotation, base_directory)
    try:
        return settings_class(**coerced)
    except ValidationError as error:
        detail = error.errors()[0]
    message = detail["msg"].removeprefix("Value error, ")
    if not detail["loc"]:
        raise InputError(message)
    key, value = str(detail["loc"][0]), detail["input"]
    if detail["type"] == "missing":
        raise InputError(f"{'.'.join(map(str, detail['loc']))} is missing or too short")
    if detail["type"] == "extra_forbidden":
        raise InputError(f"{key}: unknown setting {detail['loc'][-1]!r}")
    if key in list_opaque_settings(settings_class):
        raise InputError(f"{key}: {message}")
    if isinstance(value, list) and detail["type"].endswith(("_type", "literal_error")):
        raise InputError(
            f"{key} takes one value, not a list. To try each, write grid.{key} = [...]"
        )
    raise InputError(f"{key} = {str(values.get(key, value))[:80]}: {message}")


def resolve_path(value: str | Path, base_directory: Path) -> Path:
    """Return the absolute path of the setting `value`, which is relative to `base_directory`."""
    # `Path.expanduser` raises for an unknown ~user.
    expanded = os.path.expanduser(str(value).replace("\\", "/"))  # noqa: PTH111
    return (base_directory / expanded).absolute()


def _coerce_value(key: str, value: object, annotation: object, base_directory: Path) -> object:
    """Resolve a path, match a literal case-insensitively, or wrap a scalar for a tuple field."""
    if not isinstance(value, str | int | float | Path):
        return value
    types = list(_iterate_union_members(annotation))
    literals = [item for one in types if get_origin(one) is Literal for item in get_args(one)]
    if isinstance(value, bool) and not {bool, Any, object} & set(types) and value not in literals:
        raise InputError(f"{key} cannot be true or false")
    if isinstance(value, str | Path) and Path in types:
        return resolve_path(value, base_directory)
    if isinstance(value, str) and literals and str not in types:
        return next((item for item in literals if str(item).lower() == value.lower()), value)
    if get_origin(types[0]) is tuple and isinstance(value, str | int | float):
        return [value]
    return value


def _iterate_union_members(annotation: object) -> Iterator[object]:
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    yield annotation
    if get_origin(annotation) not in (None, Literal, tuple, list, dict, Callable):
        for argument in get_args(annotation):
            if not isinstance(argument, list):
                yield from _iterate_union_members(argument)


def to_json_value(value: object, format_path: Callable[[Path], str] = attrgetter("name")) -> Json:
    """Convert `value` to strict JSON: NaN becomes None, and code becomes its name.

    `format_path` converts each path, by default to its file name.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if isfinite(value) else None
    if isinstance(value, Enum):
        return to_json_value(value.value, format_path)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, (list, tuple)):
        return [to_json_value(item, format_path) for item in value]
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item, format_path) for key, item in value.items()}
    return to_json_value(_simplify_object(value, format_path), format_path)


def _simplify_object(value: object, format_path: Callable[[Path], str]) -> object:
    """Return `value` as text, or as a list or dict of its parts."""
    if isinstance(value, Path):
        return format_path(value)
    if isinstance(value, BaseModel):
        opaque_names = list_opaque_settings(type(value))
        return {name: item for name, item in value if name not in opaque_names}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, date | time | timedelta | Number):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)
