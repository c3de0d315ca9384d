"""Successive halving: train all configurations briefly, and the best of them for longer."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil, inf
from statistics import fmean

from archsweep.core.trial import Trial
from archsweep.planning.study import Search


def iterate_rungs(
    trials: list[Trial], search: Search, get_error: Callable[[Trial], float | None]
) -> Iterator[list[Trial]]:
    """Yield all trials once for each rung, each with the epoch limit that it has reached.

    The caller trains a rung before it requests the next. A promoted trial restarts and repeats
    the same epochs exactly, so it ends as it would without halving, and needs no checkpoint.

    Args:
        trials: The planned trials.
        search: The rungs' epochs, and the fraction to promote.
        get_error: Returns a trained trial's validation error, or None if it has none.
    """
    current, promoted = list(trials), list(range(len(trials)))

    def compute_mean_error(indices: list[int]) -> float:
        errors = (get_error(current[index]) for index in indices)
        return fmean(inf if error is None else error for error in errors)

    for epoch in sorted(set(search.halving)):
        for index in promoted:
            trial = trials[index]
            is_limited = epoch < trial.training.value.epochs
            current[index] = replace(trial, epoch_limit=epoch) if is_limited else trial
        yield current
        tasks: dict[str, dict[tuple[str, str], list[int]]] = defaultdict(lambda: defaultdict(list))
        for index in promoted:
            labels = trials[index].labels
            tasks[labels.task][labels.configuration, labels.tuned].append(index)
        promoted = []
        for configurations in tasks.values():
            ranked = sorted(configurations.values(), key=compute_mean_error)
            for indices in ranked[: ceil(len(ranked) * search.keep)]:
                promoted += indices
    for index in promoted:
        current[index] = trials[index]
    yield current
