"""The data of one seed: its splits, and the examples and order of each epoch."""

from abc import ABC, abstractmethod

import numpy as np

from archsweep.core.examples import Array, Examples
from archsweep.core.trial import Trial, create_rng
from archsweep.data.splits import STANDARD_SPLITS, Splits
from archsweep.data.validation import draw_examples

type LoaderKey = tuple[int, int, float | str]

_REFERENCE_EXAMPLE_COUNT = 500


def get_loader_key(trial: Trial) -> LoaderKey:
    """Return a key that is equal for the trials of a task that can share a loader with `trial`."""
    return trial.seed, trial.fold, trial.training.value.positive_weight


def compute_positive_weight(trial: Trial, splits: Splits) -> float:
    """Return the weight of a positive label in the loss of `trial` on `splits`; else 1."""
    if trial.shapes.kind != "label":
        return 1
    if (weight := trial.training.value.positive_weight) != "balanced":
        return weight
    targets = splits.train.targets[splits.train.scored_index]
    positive_count = int(np.count_nonzero(targets))
    return (len(targets) - positive_count) / positive_count or 1 if positive_count else 1


class DataLoader[Layout](ABC):
    """Serves all trials with the task and loader key of `trial`, in an engine's `Layout`."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.splits = Splits(trial.task, trial.seed, trial.fold)
        self.positive_weight = compute_positive_weight(trial, self.splits)
        self._layouts: dict[str, Layout] = {}

    def shuffle_epoch(self, trial: Trial, epoch: int) -> tuple[Layout, Array, int]:
        """Return the examples of `trial` in `epoch` (from 0), their order and the batch size."""
        training, example_count = trial.training.value, len(self.splits.train)
        if (examples := self.splits.draw_epoch(training, epoch)) is None:
            layout = self.get_layout("train")
        else:
            reference = self.splits.dataset
            if max_length := training.get_curriculum_length(epoch):
                task = trial.task.value.sized(1, max_length)
                reference = draw_examples(task, np.random.default_rng(0), _REFERENCE_EXAMPLE_COUNT)
            layout = self._create_layout(examples, reference)
        order = create_rng("shuffle", trial.seed, trial.fold, epoch).permutation(example_count)
        return layout, order, min(training.batch_size, example_count)

    def get_layout(self, split: str) -> Layout:
        """Return the cached layout of the split named `split`."""
        if split not in self._layouts:
            examples = self.splits.by_name[split]
            reference = self.splits.dataset if split in STANDARD_SPLITS else examples
            self._layouts[split] = self._create_layout(examples, reference)
        return self._layouts[split]

    @abstractmethod
    def _create_layout(self, examples: Examples, reference: Examples) -> Layout:
        """Convert `examples`. `reference` is the same for all seeds, and may size the batches."""
