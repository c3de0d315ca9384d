"""Hashes any object by the state that pickling would send to a worker."""

import ast
import hashlib
import os
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAliasType

import numpy as np
from pydantic import BaseModel

from archsweep.utils.code_objects import describe_code, iterate_global_names
from archsweep.utils.libraries import (
    find_version,
    get_package_name,
    is_keras_instance,
    is_library_module,
)
from archsweep.utils.user_imports import get_import_scope

_SCALAR_TYPES = {int, float, complex, bool, type(None), type(...), type(NotImplemented)}
_METHOD_TYPES = FunctionType, classmethod, staticmethod, property
_GENERATED_MEMBERS = {"_abc_impl", "__annotate__", "__annotate_func__"}
_DYNAMIC_LOOKUPS = {"globals", "eval", "exec"}


def compute_state_digest(*values: object) -> str:
    """Hash `values`, with the user's code and the data that they refer to.

    The digest does not depend on object identity, PYTHONHASHSEED, comments, layout or the
    directory of the code. Library code counts by its name and version. If a value cannot be
    hashed, the digest is random, so that no stored result matches it.
    """
    try:
        return _Hasher().hash_value(values)[:16]
    except Exception:
        return secrets.token_hex(8)


def compute_file_digest(path: Path) -> str:
    """Hash the content of the file `path`, or its syntax tree if it is Python source."""
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError):
            return hashlib.sha256(ast.dump(ast.parse(path.read_bytes())).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def locate_path(path: Path, *directories: Path) -> Path:
    """Return `path` relative to the first of `directories` above or below it, so both may move."""
    path = path.absolute()
    for directory in map(Path.absolute, directories):
        if path.is_relative_to(directory) or directory.is_relative_to(path):
            return Path(os.path.relpath(path, directory))
    return path


def normalize_config(config: object) -> object:
    """Return the Keras `config` without module names, object ids and the bytecode of lambdas."""
    if isinstance(config, list | tuple):
        return [normalize_config(item) for item in config]
    if not isinstance(config, Mapping):
        return config
    if config.get("class_name") == "__lambda__":
        return "lambda"
    omitted = ("module", "shared_object_id") if "class_name" in config else ()
    return {key: normalize_config(item) for key, item in config.items() if key not in omitted}


class _Hasher:
    """Hashes an object graph bottom-up, so that a shared object counts as its copies would."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[str, object]] = {}  # the reference keeps the id unique
        self._depths: dict[int, int] = {}

    def hash_value(self, value: object) -> str:
        if type(value) in _SCALAR_TYPES or (type(value) is str and not _is_existing_path(value)):
            return repr(value)
        if (key := id(value)) in self._depths:
            return f"cycle {len(self._depths) - self._depths[key]}"
        if key not in self._digests:
            self._depths[key] = len(self._depths)
            if type(value) is bytes:
                content = value
            else:
                parts = map(self.hash_value, self._list_parts(value))
                content = "\0".join([_get_kind(value), *parts]).encode()
            del self._depths[key]
            self._digests[key] = hashlib.sha256(content).hexdigest(), value
        return self._digests[key][0]

    def _list_parts(self, value: Any) -> list[object]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, set | frozenset):
            digests = sorted(map(self.hash_value, value))
            return [type(value), digests, getattr(value, "__dict__", None)]
        if type(value) is np.ndarray:
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, content]
        if type(value) is str or isinstance(value, Path):
            path = Path(value)
            if path.is_dir():
                return [
                    locate_path(path, *map(Path, get_import_scope().directories), Path.cwd()).parts
                ]
            return [path.name, path.is_file() and compute_file_digest(path)]
        return _list_code_parts(value) or _list_instance_parts(value)


def _get_kind(value: object) -> str:
    """A class may get its metaclass from a library, so all classes are of one kind."""
    return "type" if isinstance(value, type) else type(value).__name__


def _is_existing_path(text: str) -> bool:
    return len(text) > 1 and os.path.isabs(text) and os.path.exists(text)  # noqa: PTH110, PTH117


def _list_code_parts(value: Any) -> list[object] | None:
    if isinstance(value, CodeType):
        return describe_code(value)
    if isinstance(value, ModuleType):
        if is_library_module(value):
            return _identify_library_object(value.__name__, "")
        return [_select_attributes(vars(value))]
    if not isinstance(value, type | FunctionType):
        return None
    module = sys.modules.get(value.__module__)
    if is_library_module(module) and (
        value.__module__ == "builtins" or _find_attribute(module, value.__qualname__) is value
    ):
        return _identify_library_object(value.__module__, value.__qualname__)
    return _list_class_parts(value) if isinstance(value, type) else _list_function_parts(value)


def _list_class_parts(cls: type) -> list[object]:
    members = {
        name: member
        for name, member in sorted(vars(cls).items())
        if name not in _GENERATED_MEMBERS
        and (not name.startswith("__") or isinstance(member, _METHOD_TYPES))
    }
    fields = cls.model_fields if issubclass(cls, BaseModel) else {}
    defaults = {name: (field.default, field.default_factory) for name, field in fields.items()}
    private_attributes = vars(cls).get("__private_attributes__")
    return [cls.__name__, type(cls), cls.__bases__, members, defaults, private_attributes]


def _list_function_parts(function: FunctionType) -> list[object]:
    code, namespace = function.__code__, function.__globals__
    captured = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            captured[name] = cell.cell_contents
    parts = [function.__name__, function.__defaults__, function.__kwdefaults__, captured]
    parts.append(vars(function))
    if is_library_module(module := sys.modules.get(namespace.get("__name__", ""))):
        assert module is not None
        return [*parts, *_identify_library_object(module.__name__, code.co_qualname)]
    names = set(iterate_global_names(code))
    used = (
        namespace if names & _DYNAMIC_LOOKUPS else {n: namespace[n] for n in names & {*namespace}}
    )
    return [*parts, code, _select_attributes(used)]


def _list_instance_parts(value: Any) -> list[object]:
    cls = type(value)
    if isinstance(value, BaseModel):
        return [cls, vars(value), value.__pydantic_private__, value.__pydantic_extra__]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, TypeAliasType):
        return [value.__name__]
    if is_keras_instance(value, "Loss", "Metric"):  # a config may omit arguments, as Huber's does
        # The name of a metric is its result column. That of a loss has a process-wide counter.
        omitted = "_tracker", "name" if is_keras_instance(value, "Loss") else ""
        return [cls, {name: item for name, item in vars(value).items() if name not in omitted}]
    if is_keras_instance(value, "Variable"):
        return [np.asarray(value.numpy())]
    if is_keras_instance(value, "KerasSaveable"):  # its pickle has a timestamp
        return [cls, normalize_config(value.get_config()), list(getattr(value, "weights", ()))]
    if is_keras_instance(value, "TrackedList", "TrackedDict"):
        return [value.copy()]
    import cloudpickle

    reducer = cloudpickle.Pickler.dispatch_table.get(cls)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if not isinstance(reduced, str):
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    module_name = getattr(value, "__module__", None) or cls.__module__
    if is_library_module(sys.modules.get(module_name)):
        return _identify_library_object(module_name, reduced)
    return [cls, value.__wrapped__]  # such as a function under functools.cache


def _identify_library_object(module_name: str, qualified_name: str) -> list[object]:
    return [module_name, qualified_name, find_version(get_package_name(module_name))]


def _find_attribute(module: ModuleType | None, qualified_name: str) -> object:
    return reduce(lambda owner, name: getattr(owner, name, None), qualified_name.split("."), module)


def _select_attributes(namespace: Mapping[str, object]) -> dict[str, object]:
    """Omit `__file__`, `__name__` and the other attributes that the import system sets."""
    return {
        name: item
        for name, item in sorted(namespace.items())
        if not (name.startswith("__") and name.endswith("__")) or name == "__getattr__"
    }
