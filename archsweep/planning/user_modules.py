"""Loads the user's Python files, which a study names as file.py:name."""

import os
import sys
from pathlib import Path
from types import ModuleType

from archsweep.utils import user_imports
from archsweep.utils.environment import QUIET_VARIABLES
from archsweep.utils.error_context import format_exception
from archsweep.utils.errors import InputError, resolve_name
from archsweep.utils.fingerprint import compute_digest
from archsweep.utils.text import read_bytes

_module_cache: dict[Path, tuple[bytes, ModuleType]] = {}


def reset_modules() -> None:
    """Start a new study: each file, with the modules that it imported, is executed again."""
    _module_cache.clear()
    user_imports.set_import_scope(user_imports.ImportScope())


def load_attribute(reference: str, directory: Path) -> object:
    """Return the object that `reference`, a file.py:name relative to `directory`, names."""
    file, _, name = reference.rpartition(":")
    module = load_module(directory / file.strip().replace("\\", "/"))
    names = [key for key in vars(module) if not key.startswith("__")]
    return getattr(module, resolve_name(name, names, f"name in {file}:"))


def load_module(path: Path) -> ModuleType:
    """Execute the file `path`. Its code is pickled by value, so workers need no copy of it."""
    import cloudpickle

    path, source = path.resolve(), read_bytes(path)
    if path in _module_cache and _module_cache[path][0] == source:
        return _module_cache[path][1]
    os.environ.update(QUIET_VARIABLES | dict(os.environ))  # the file may import Keras
    module = ModuleType(f"archsweep_file_{compute_digest(str(path))}")
    module.__file__, directory = str(path), str(path.parent)
    sys.modules[module.__name__] = module
    directories = user_imports.get_import_scope().directories
    if directory not in directories:
        directories.append(directory)
    if len(directories) > 1:  # two directories may have modules of the same name
        user_imports.unload_user_modules()
    if directory not in sys.path:
        sys.path.append(directory)
    try:
        with user_imports.track_imports(directory):
            exec(compile(source, str(path), "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path.name} could not be run: {format_exception(error)}") from error
    for imported in module, *user_imports.list_tracked_modules():
        if Path(imported.__file__ or imported.__path__[0]).is_relative_to(path.parent):
            cloudpickle.register_pickle_by_value(imported)
    _module_cache[path] = source, module
    return module
