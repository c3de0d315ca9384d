"""Draws, caches and hashes the data sets of tasks."""

import hashlib
from functools import cached_property

import numpy as np

from archsweep.core.examples import Array, Examples
from archsweep.core.task import Task
from archsweep.core.trial import Component, create_rng
from archsweep.data.input_keys import compute_input_keys, has_few_inputs
from archsweep.data.partition import Partition, partition_rows
from archsweep.data.validation import check_dataset_size, draw_examples, validate_examples
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import resolve_name

_MAX_CACHED_BYTES = 200_000_000  # beside the last data set
_MAX_CACHED_PARTITION_ROWS = 5_000_000

_dataset_cache: dict[tuple[str, int], Dataset] = {}


class Dataset:
    """The validated examples of `task` for `data_seed`, before they are split."""

    def __init__(self, task: Task, data_seed: int) -> None:
        if task.data_seed != data_seed:
            task = task.model_copy(update={"data_seed": data_seed})
        self.task = task
        self.further_splits = {}
        for name, test_task in create_test_tasks(task).items():
            check_dataset_size(f"test_samples of {name}", test_task, task.test_samples)
            with error_context(f"the split {name}"):
                rng = np.random.default_rng([data_seed, 1])
                self.further_splits[name] = draw_examples(test_task, rng, task.test_samples)
        count = None if task.has_fixed_dataset else task.samples
        check_dataset_size("samples", task, count or 0)
        self.examples = task.dataset()
        if not task.is_built_in:
            self.examples = validate_examples(task.shapes(), self.examples, count)
        self._partitions: dict[int, list[Partition]] = {}

    @cached_property
    def input_keys(self) -> Array:
        return compute_input_keys(self.examples)

    @cached_property
    def allows_overlap(self) -> bool:
        """Whether equal inputs may be in two splits."""
        return self.task.allow_overlap or has_few_inputs(self.input_keys)

    def get_partition(self, seed: int, fold: int) -> Partition:
        """Return the rows of each standard split for the trials with `seed` and `fold`."""
        if seed not in self._partitions:
            row_count = len(self._partitions) * len(self.examples) * (self.task.folds or 1)
            if row_count > _MAX_CACHED_PARTITION_ROWS:
                self._partitions.clear()
            task, keys = self.task, None if self.allows_overlap else self.input_keys
            self._partitions[seed] = partition_rows(task, task.roles(), self.examples, keys, seed)
        return self._partitions[seed][fold]

    def compute_digest(self) -> str:
        """Return a hash of all that scores depend on."""
        digest = hashlib.sha256()
        for split, examples in [("", self.examples), *self.further_splits.items()]:
            arrays = [examples.inputs, examples.targets, examples.lengths, examples.target_mask]
            if not split:
                arrays += [get_breakdown_field(examples, name) for name in self.task.breakdown]
                arrays += vars(self.task.roles()).values()
            for array in map(np.asarray, arrays):
                digest.update(f"{split} {array.dtype} {array.shape}".encode())
                is_object = array.dtype.hasobject
                digest.update(repr(array.tolist()).encode() if is_object else array.tobytes())
        return digest.hexdigest()[:16]

    def count_bytes(self) -> int:
        """Return the approximate memory that it holds, with its keys and partitions."""
        splits = self.examples, *self.further_splits.values()
        return sum(one.inputs.nbytes + one.targets.nbytes + 64 * len(one) for one in splits)


def load_dataset(task: Component[Task], seed: int = 0) -> Dataset:
    """Return the data set of `task` for the trials with `seed`, from an LRU cache."""
    data_seed = task.value.data_seed
    if data_seed is None:
        data_seed = int(create_rng("data", seed).integers(2**63))
    key = task.key, data_seed
    if (dataset := _dataset_cache.pop(key, None)) is None:
        while sum(one.count_bytes() for one in _dataset_cache.values()) > _MAX_CACHED_BYTES:
            del _dataset_cache[next(iter(_dataset_cache))]
        dataset = Dataset(task.value, data_seed)
    if task.key:
        _dataset_cache[key] = dataset
    return dataset


def compute_data_digest(task: Component[Task]) -> str:
    """Draw the data set of `task` for seed 0 anew, and return its hash."""
    _dataset_cache.clear()  # the key of `task` does not cover its data yet
    return load_dataset(task).compute_digest()


def create_test_tasks(task: Task) -> dict[str, Task]:
    """Return the variants of `task` that draw its further test splits, by split name."""
    lengths = {f"length={length}": task.sized(length, length) for length in task.test_lengths}
    return lengths | {name: task.replace(**changes) for name, changes in task.tests.items()}


def get_breakdown_field(examples: Examples, name: str) -> Array:
    """Return the field of `examples` that `name`, an entry of `Task.breakdown`, refers to."""
    return examples.fields[resolve_name(name, examples.fields, "field under breakdown")]
