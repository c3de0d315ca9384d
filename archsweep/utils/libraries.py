"""Distinguishes library code, which a version identifies, from the user's code."""

import hashlib
import platform
import sys
import sysconfig
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

OWN_PACKAGES = ("archsweep", "archsweep_tasks", "archsweep_models")
_RESULT_SUBPACKAGES = ("core", "data", "engine")
_LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def get_package_name(module_name: str | None) -> str:
    """Return the top-level package of `module_name`."""
    return (module_name or "").partition(".")[0]


def is_library_file(path: str) -> bool:
    """Return whether `path` is in the standard library or in an installed distribution."""
    return path.startswith(_LIBRARY_DIRECTORIES) or any(
        name in path for name in ("site-packages", "dist-packages")
    )


def is_library_module(module: ModuleType | None) -> bool:
    """Return whether `module` is part of Python, of archsweep or of an installed distribution."""
    if module is None or module.__name__ == "__main__":
        return False
    if get_package_name(module.__name__) in OWN_PACKAGES:
        return True
    attributes = vars(module)
    if file := attributes.get("__file__"):
        return is_library_file(str(file))
    if directories := list(attributes.get("__path__") or ()):  # a namespace package
        return any(map(is_library_file, directories))
    return sys.modules.get(module.__name__) is module


def is_keras_instance(value: object, *class_names: str) -> bool:
    """Return whether `value` is of a Keras class of `class_names`, without importing Keras."""
    return any(
        base.__name__ in class_names and get_package_name(base.__module__) == "keras"
        for base in type(value).__mro__
    )


@cache
def find_version(package: str) -> str:
    """Return the version of the imported top-level `package`, or "" if it declares none."""
    if package in sys.stdlib_module_names:
        return ".".join(platform.python_version_tuple()[:2])
    if isinstance(
        version := getattr(sys.modules.get(package), "__dict__", {}).get("__version__"), str
    ):
        return version
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError, ValueError:
        return ""


def compute_source_digest(package: str, subpackages: tuple[str, ...] = ("",)) -> str:
    """Hash the Python files in the `subpackages` of the top-level `package`, without importing."""
    spec, digest = find_spec(package), hashlib.sha256()
    assert spec is not None
    roots = [Path(root) for root in spec.submodule_search_locations or ()]
    paths = [path for root in roots for name in subpackages for path in (root / name).rglob("*.py")]
    for path in sorted(paths) if roots else [Path(str(spec.origin))]:
        if path.stem.isidentifier():  # not the lock file of an editor
            digest.update(path.name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


@cache
def compute_own_digest() -> str:
    """Hash archsweep's code that results depend on. An editable install has a fixed version."""
    digests = [compute_source_digest(OWN_PACKAGES[0], _RESULT_SUBPACKAGES)]
    digests += map(compute_source_digest, OWN_PACKAGES[1:])
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:12]
