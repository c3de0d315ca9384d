"""Records the files that the user's code reads."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from archsweep.utils.libraries import OWN_PACKAGES, is_library_file
from archsweep.utils.state_digest import compute_file_digest

type FileDigests = dict[Path, str]

_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/")
_CACHE_NAMES = {"__pycache__", ".cache", "keras.json"}
_recordings: list[dict[str, bool]] = []
"""For each active recording, by path: whether the file was opened for writing."""


@contextmanager
def record_files() -> Iterator[FileDigests]:
    """Yield a dict that has, after the block, the digest of each file that the block read.

    Library files and caches are omitted, and so are files that the block wrote or deleted.
    """
    _install_hook()
    digests: FileDigests = {}
    _recordings.append({})
    try:
        yield digests
    finally:
        opened = _recordings.pop()
    own_directories = [
        Path(directory)
        for name, module in list(sys.modules.items())
        if name in OWN_PACKAGES
        for directory in module.__path__
    ]
    for name, is_written in opened.items():
        path = Path(name)
        if is_written or is_library_file(name) or name.startswith(_SYSTEM_DIRECTORIES):
            continue
        if _CACHE_NAMES & set(path.parts) or any(map(path.is_relative_to, own_directories)):
            continue
        if path.is_file():
            with suppress(OSError):  # the block could not read it either
                digests[path] = compute_file_digest(path)


def list_contents(digests: FileDigests) -> list[tuple[str, str]]:
    """Return the name and digest of each file of `digests`, without its directory."""
    return sorted((path.name, digest) for path, digest in digests.items())


@cache
def _install_hook() -> None:
    sys.addaudithook(_record_event)  # a hook cannot be removed


def _record_event(event: str, arguments: tuple[object, ...]) -> None:
    if event != "open" or not _recordings:
        return
    path, _, flags = arguments
    # Warnings and tracebacks read source lines through `tokenize`.
    caller = sys._getframe().f_back
    if caller is not None and caller.f_globals.get("__name__") == "tokenize":
        return
    if isinstance(path, str | bytes | os.PathLike) and isinstance(flags, int):
        name = str(Path(os.fsdecode(path)).absolute())
        for opened in _recordings:
            opened[name] = opened.get(name, False) or bool(flags & os.O_CREAT)
