"""Pickles users' code by value, including the lazy annotations and aliases cloudpickle lacks."""

import io
from annotationlib import Format, call_evaluate_function, get_annotations
from collections.abc import Callable, Mapping
from functools import _lru_cache_wrapper, lru_cache
from inspect import getmodule
from types import FunctionType
from typing import Any, TypeAliasType

import cloudpickle

from archsweep.utils.libraries import is_keras_instance, is_library_module


def dumps(value: object, loaders: Mapping[int, Callable[[], object]] | None = None) -> bytes:
    """Return `value` as a pickle that `pickle.loads` reads.

    An object whose id is in `loaders` is pickled as a call of that function.
    """
    _Pickler(file := io.BytesIO(), loaders or {}).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, loaders: Mapping[int, Callable[[], object]]) -> None:
        super().__init__(file)
        self._loaders = loaders
        self._seen_aliases: set[TypeAliasType] = set()

    def reducer_override(self, value: Any) -> object:
        if id(value) in self._loaders:
            return self._loaders[id(value)], ()
        if isinstance(value, TypeAliasType) and not is_library_module(getmodule(value)):
            # Pickle visits an alias twice only if it is recursive.
            is_recursive = value in self._seen_aliases
            self._seen_aliases.add(value)
            target = call_evaluate_function(value.evaluate_value, Format.FORWARDREF)
            arguments = value.__name__, Any if is_recursive else target, value.__type_params__
            return _create_alias, arguments
        if isinstance(value, _lru_cache_wrapper) and not is_library_module(getmodule(value)):
            return _create_cached_function, (value.__wrapped__, *value.cache_parameters().values())
        if is_keras_instance(value, "Loss", "Metric"):
            # Keras pickles its config, which omits Huber's delta and a subclass's arguments.
            return object.__new__, (type(value),), vars(value)
        if is_keras_instance(value, "TrackedList", "TrackedDict"):
            return dict if isinstance(value, dict) else list, (value.copy(),)
        if isinstance(value, FunctionType):
            try:
                get_annotations(value)
            except NameError:  # such as Keras, which a builder imports only when it is called
                value.__annotations__ = get_annotations(value, format=Format.STRING)
        return super().reducer_override(value)


def _create_cached_function(
    function: Callable[..., object], size: int | None, typed: bool
) -> object:
    return lru_cache(size, typed)(function)


def _create_alias(name: str, target: object, parameters: tuple[Any, ...]) -> TypeAliasType:
    return TypeAliasType(name, target, type_params=parameters)
