"""Writes generated files to a directory, and never overwrites a file of the user's."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from archsweep.utils.errors import InputError

MANIFEST_NAME = ".archsweep.json"
_REPORT_FILES = (
    "results.csv",
    "splits.csv",
    "leaderboard.md",
    "leaderboard.html",
    "leaderboard.tex",
)


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror or error}") from None


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it against a second run. The OS unlocks it if this one dies."""
    from filelock import FileLock, Timeout

    Manifest(directory).check_writable(_REPORT_FILES)
    lock = FileLock(directory / ".lock")
    with _translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            message = f"another run is using {directory}. Wait, or use another --out"
            raise InputError(message) from None
    try:
        yield
    finally:
        lock.release()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`. A full disk or a crash leaves the old file intact."""
    temporary_path = path.with_name(f".{path.name}.partial")
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@dataclass
class _FileGroup:
    """The files that one command generates."""

    stamp: str = ""
    """Identifies the results that the files were generated from."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """The valid content hashes, by relative path."""
    summary: str = ""
    """The terminal output for the same results."""


class Manifest:
    """The content hashes of the files that archsweep generated in `directory`."""

    def __init__(self, directory: Path) -> None:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory} is a file. Give a directory")
        self.directory = directory
        path = directory / MANIFEST_NAME
        try:
            content = dict(json.loads(path.read_bytes())) if path.exists() else {}
            self._groups = {name: _FileGroup(**group) for name, group in content.items()}
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Use another directory") from None

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise InputError if one of the files `names` exists and is not an unedited own file."""
        for name in names:
            if (self.directory / name).exists() and not self._is_generated(name):
                raise InputError(
                    f"{self.directory / name} was not written by archsweep, or was changed since. "
                    "Move it, or use another --out"
                )

    def is_report_current(self, stamp: str) -> bool:
        """Return whether the report was written with `stamp`, and all its files are unedited."""
        group = self._groups.get("report", _FileGroup())
        return group.stamp == stamp and all(map(self._is_generated, group.files))

    def get_summary(self, stamp: str) -> str:
        """Return the summary saved with the report if that is current for `stamp`, else ""."""
        return self._groups["report"].summary if self.is_report_current(stamp) else ""

    def save_summary(self, summary: str) -> None:
        """Save `summary` until the report is next written."""
        self._groups["report"].summary = summary
        self._save()

    def write_files(self, files: dict[str, bytes], stamp: str = "", group: str = "report") -> None:
        """Write `files`, and delete the earlier files of `group` that are not among them.

        Args:
            files: The content by relative path.
            stamp: Identifies the results that `files` were generated from.
            group: Names the set of files that `files` replaces.
        """
        self.check_writable(files)
        old = self._groups.get(group, _FileGroup()).files
        new = {name: [_hash_content(content)] for name, content in files.items()}
        # Until all files are written, a crash may leave either version of each.
        both = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        self._groups[group] = _FileGroup("", both)
        self._save()
        for name, content in files.items():
            write_atomically(self.directory / name, content)
        for name in old.keys() - files.keys():
            path = self.directory / name
            if path.resolve().is_relative_to(self.directory.resolve()) and self._is_generated(name):
                path.unlink()
        self._groups[group] = _FileGroup(stamp, new)
        self._save()

    def _is_generated(self, name: str) -> bool:
        path = self.directory / name
        hashes = [one for group in self._groups.values() for one in group.files.get(name, [])]
        return path.is_file() and _hash_content(path.read_bytes()) in hashes

    def _save(self) -> None:
        content = {name: asdict(group) for name, group in self._groups.items()}
        write_atomically(self.directory / MANIFEST_NAME, json.dumps(content, indent=1).encode())


def _hash_content(content: bytes) -> str:
    # Git on Windows converts line endings on checkout, which is not an edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
