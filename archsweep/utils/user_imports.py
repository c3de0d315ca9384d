"""Imports the user's modules from their source, so that the next study can load them anew."""

import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from archsweep.utils.libraries import OWN_PACKAGES, get_package_name, is_library_file


@dataclass
class ImportScope:
    """One load of a study. Its modules are not shared with another."""

    directories: list[str] = field(default_factory=list)
    """Those of its plugin files. They take precedence over all but the libraries."""
    token: str = field(default_factory=secrets.token_hex)


class _SourceLoader(SourceFileLoader):
    """Ignores .pyc files, which miss an edit that keeps the size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self) -> None:
        self.scope = ImportScope()
        self.preferred_directory: str | None = None
        self.specs: dict[str, ModuleSpec] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if get_package_name(name) in OWN_PACKAGES:
            return None
        specs = (one.find_spec(name, path, target) for one in sys.meta_path if one is not self)
        spec = next(filter(None, specs), None)
        if path is None and (spec is None or _is_user_spec(spec)):
            local_spec = self._find_local_spec(name)
            # As in any import, a directory without __init__.py does not shadow a module.
            if local_spec and (local_spec.origin or spec is None or not spec.origin):
                spec = local_spec
        if spec is not None and _is_user_spec(spec):
            if spec.origin:
                spec.loader = _SourceLoader(name, spec.origin)
            else:
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
            self.specs[name] = spec
        return spec

    def _find_local_spec(self, name: str) -> ModuleSpec | None:
        preferred = self.preferred_directory
        if preferred and (spec := PathFinder.find_spec(name, [preferred])):
            return spec
        specs = [PathFinder.find_spec(name, [directory]) for directory in self.scope.directories]
        if len(files := [spec.origin for spec in specs if spec and spec.origin]) > 1:
            raise ImportError(
                f"{name!r} could be {' or '.join(files)}. Import it at the top of the plugin file"
            )
        return PathFinder.find_spec(name, self.scope.directories)


_finder = _Finder()


def _is_user_spec(spec: ModuleSpec) -> bool:
    if spec.origin is None:  # a namespace package
        directories = list(spec.submodule_search_locations or ())
        return bool(directories) and not any(map(is_library_file, directories))
    return type(spec.loader) is SourceFileLoader and not is_library_file(spec.origin)


def get_import_scope() -> ImportScope:
    """Return the scope that was last set."""
    return _finder.scope


def set_import_scope(scope: ImportScope) -> None:
    """Make `scope` the current one, and unload the modules of any other."""
    if scope.token != _finder.scope.token:
        unload_user_modules()
    _finder.scope = scope


@contextmanager
def track_imports(directory: str | None = None) -> Iterator[None]:
    """Load the user's modules that the block imports from source, first from `directory`."""
    is_nested, previous_directory = _finder in sys.meta_path, _finder.preferred_directory
    _finder.preferred_directory = directory
    if not is_nested:
        sys.meta_path.insert(0, _finder)
    try:
        yield
    finally:
        _finder.preferred_directory = previous_directory
        if not is_nested:
            sys.meta_path.remove(_finder)


def list_tracked_modules() -> list[ModuleType]:
    """Return the loaded modules that were imported under `track_imports`."""
    return [
        sys.modules[name]
        for name, spec in _finder.specs.items()
        if getattr(sys.modules.get(name), "__spec__", None) is spec
    ]


def unload_user_modules() -> None:
    """Remove the tracked modules from `sys.modules`, so that an import executes them again."""
    modules = list_tracked_modules()
    for module in modules:
        sys.modules.pop(module.__name__, None)
    for module in modules:  # `from package import module` would find the attribute
        package, _, name = module.__name__.rpartition(".")
        with suppress(KeyError):
            if vars(sys.modules[package])[name] is module:
                delattr(sys.modules[package], name)
    _finder.specs.clear()
    invalidate_caches()
