"""Assigns the rows of a data set to its training, validation and test splits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from archsweep.core.examples import Array, Examples, RowRoles
from archsweep.core.task import Task
from archsweep.core.trial import create_rng
from archsweep.utils.errors import InputError

_LARGE_GROUP_FRACTION = 0.002  # of its stratum


class Partition(NamedTuple):
    """The row indices of the standard splits."""

    train: Array
    val: Array
    test: Array


def assign_parts(
    groups: Array, strata: Array, sizes: Sequence[float], rng: np.random.Generator
) -> Array:
    """Return the index of each row's part, at random, grouped and stratified.

    scikit-learn has no such splitter for parts of unequal size, and its StratifiedGroupKFold
    loops over the groups in Python, which takes seconds for each seed.

    Args:
        groups: Rows with equal values get the same part.
        strata: Each part gets the same fraction of each value. A group counts as its highest.
        sizes: The expected count of rows in each part.
        rng: The source of randomness.
    """
    _, group_of_row, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    group_strata = np.zeros(len(group_sizes), strata.dtype)
    np.maximum.at(group_strata, group_of_row, strata)
    order = rng.permutation(len(group_sizes))
    order = order[np.argsort(group_strata[order], kind="stable")]
    members_by_stratum = np.split(order, np.flatnonzero(np.diff(group_strata[order])) + 1)

    fractions = np.divide(sizes, sum(sizes))
    parts, deficits = np.empty(len(group_sizes), int), np.zeros(len(fractions))
    # Rounding errors carry over to the next stratum. The rarest comes first.
    for members in sorted(members_by_stratum, key=len):
        row_count = int(group_sizes[members].sum())
        deficits += fractions * row_count
        is_large = group_sizes[members] > max(1, _LARGE_GROUP_FRACTION * row_count)
        large, small = members[is_large], members[~is_large]
        for group in large[np.argsort(-group_sizes[large], kind="stable")]:
            fits = deficits >= group_sizes[group]
            weights = np.cumsum(deficits * fits if fits.any() else deficits == deficits.max())
            parts[group] = np.searchsorted(weights, rng.random() * weights[-1], side="right")
            deficits[parts[group]] -= group_sizes[group]
        if len(small):
            quotas = deficits if len(large) else _round_quotas(fractions, row_count, deficits)
            ends, bounds = group_sizes[small].cumsum(), np.maximum(quotas, 1e-9).cumsum()
            centers = ends - group_sizes[small] / 2
            parts[small] = np.searchsorted(bounds * (ends[-1] / bounds[-1]), centers)
            deficits -= np.bincount(parts[small], group_sizes[small], len(deficits))
    return parts[group_of_row]


def partition_rows(
    task: Task, roles: RowRoles, dataset: Examples, keys: Array | None, seed: int
) -> list[Partition]:
    """Return the partition of each fold of `dataset`, or the only one.

    Args:
        task: Its `split`, folds and `allow_overlap` apply.
        roles: The groups, times and fixed test rows of `dataset`.
        dataset: All examples.
        keys: Rows with equal keys must not be in two splits. None: they may be.
        seed: The trial's seed.
    """
    rng, fold_count = create_rng("split", seed), task.get_fold_count()
    rows, test_rows = rng.permutation(len(dataset)), np.empty(0, int)
    sizes = list(compute_split_sizes(task, len(rows)).values())
    if roles.is_test is not None:
        rows, test_rows = rows[~roles.is_test[rows]], np.flatnonzero(roles.is_test)
        sizes[2] = 0
    if fold_count:
        sizes = [1] * fold_count

    if roles.times is not None:
        partitions = _partition_by_time(rows, roles.times[rows], sizes, fold_count)
    else:
        if task.allow_overlap and not task.has_fixed_dataset:  # the published protocol
            parts = np.arange(len(rows)) % fold_count if fold_count else np.repeat(range(3), sizes)
        else:
            groups = keys if roles.groups is None else roles.groups
            is_stratified = task.shapes().kind in ("label", "class")
            strata = dataset.targets[rows] if is_stratified else np.zeros(len(rows), int)
            parts = assign_parts(rows if groups is None else groups[rows], strata, sizes, rng)
        partitions = _partition_by_part(rows, parts, fold_count)

    if roles.is_test is not None:
        # Without a test part, each fold trains on that part too. A time split must not.
        extend = fold_count and roles.times is None
        partitions = [
            Partition(np.concatenate([train, test]) if extend else train, val, test_rows)
            for train, val, test in partitions
        ]
    for name, values in ("an input", keys), ("a group", roles.groups):
        if values is not None and not roles.is_empty:
            partitions = [_remove_overlap(one, values, name) for one in partitions]
    return partitions


def compute_split_sizes(task: Task, example_count: int) -> dict[str, int]:
    """Return the requested size of each standard split of `example_count` examples of `task`."""
    if fold_count := task.get_fold_count():
        test, val = (len(range(fold, example_count, fold_count)) for fold in (0, 1))
    else:
        val, test = (round(example_count * fraction) for fraction in task.split[1:])
    return {"train": example_count - val - test, "val": val, "test": test}


def _round_quotas(fractions: Array, row_count: int, deficits: Array) -> Array:
    """Round `fractions` of `row_count` down, or up for the parts with the largest `deficits`."""
    quotas = np.floor(fractions * row_count + 1e-9)
    priorities = np.where(fractions > 0, quotas - deficits, np.inf)
    quotas[np.argsort(priorities, kind="stable")[: row_count - int(quotas.sum())]] += 1
    return quotas


def _partition_by_part(rows: Array, parts: Array, fold_count: int | None) -> list[Partition]:
    if not fold_count:
        return [Partition(*(rows[parts == part] for part in range(3)))]
    offsets = ((parts - fold) % fold_count for fold in range(fold_count))
    return [Partition(rows[one > 1], rows[one == 1], rows[one == 0]) for one in offsets]


def _partition_by_time(
    rows: Array, times: Array, sizes: Sequence[int], fold_count: int | None
) -> list[Partition]:
    """Training comes before validation, and that before the test. Equal times stay together."""
    _, periods, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(counts) < (minimum := (fold_count or 1) + 2):
        raise InputError(f"time has {len(counts)} distinct values, but the split needs {minimum}")
    if not fold_count:
        bounds = np.cumsum(sizes) * len(rows) / sum(sizes)
        parts = np.searchsorted(bounds, counts.cumsum() - counts / 2)
        return _partition_by_part(rows, parts[periods], None)

    from sklearn.model_selection import TimeSeriesSplit

    return [
        Partition(*(rows[np.isin(periods, one)] for one in (train, val, test)))
        for (train, val), (_, test) in pairwise(TimeSeriesSplit(fold_count + 1).split(counts))
    ]


def _remove_overlap(partition: Partition, keys: Array, description: str) -> Partition:
    """Drop the rows whose key also occurs in a later split."""
    train, val, test = partition
    val = val[~np.isin(keys[val], keys[test])]
    train = train[~np.isin(keys[train], keys[np.concatenate([val, test])])]
    if 2 * len(train) < len(partition.train):
        advice = "Set allow_overlap = true" if description == "an input" else "Remove group"
        raise InputError(
            f"{len(partition.train) - len(train):,} of {len(partition.train):,} training rows "
            f"share {description} with a validation or test row. {advice} if that is intended"
        )
    return Partition(train, val, test)
