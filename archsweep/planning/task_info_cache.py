"""Caches what planning needs of a table, so that a fully stored run does not parse its file."""

from collections.abc import Callable, Iterable

from pydantic import TypeAdapter

from archsweep.core.task import Task
from archsweep.core.trial import Component
from archsweep.planning.validation import TaskInfo, inspect_task, measure_splits
from archsweep.utils.fingerprint import compute_digest
from archsweep.utils.libraries import compute_own_digest, compute_source_digest


class TaskInfoCache:
    """The `TaskInfo` of built-in tasks that have a fixed data set.

    Args:
        read_entry: Returns the stored JSON of a key, or None. By default, nothing is stored.
    """

    def __init__(self, read_entry: Callable[[str], str | None] | None = None) -> None:
        self._read_entry = read_entry
        self.new_entries: dict[str, str] = {}
        """The JSON to store, by key."""

    def load_info(self, task: Component[Task], seeds: Iterable[int]) -> TaskInfo:
        """Validate `task`, with its splits for `seeds` if its data set is fixed, unless cached."""
        if not task.value.has_fixed_dataset:
            return inspect_task(task.value)
        adapter, key, content = TypeAdapter(TaskInfo), "", None
        if task.value.is_built_in:
            source = compute_own_digest(), compute_source_digest("archsweep", ("planning",))
            key = compute_digest(
                task.key, task.settings, sorted(task.value.model_fields_set), source
            )
            content = self._read_entry(key) if self._read_entry else None
        info = adapter.validate_json(content) if content else inspect_task(task.value)
        for seed in (missing_seeds := [seed for seed in seeds if seed not in info.sizes]):
            info.sizes[seed] = measure_splits(task, seed)
        if key and missing_seeds:
            self.new_entries[key] = adapter.dump_json(info).decode()
        return info
