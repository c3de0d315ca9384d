"""The examples that the trials of one task, seed and fold train and are scored on."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from archsweep.core.examples import Array, Examples
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.core.trial import Component, create_rng
from archsweep.data.datasets import create_test_tasks, get_breakdown_field, load_dataset
from archsweep.data.input_keys import compute_input_keys, exclude_inputs, has_few_inputs
from archsweep.data.validation import check_scaling, draw_examples
from archsweep.utils.errors import InputError

STANDARD_SPLITS = ("train", "val", "test")
MAX_BREAKDOWN_VALUES = 200


class Splits:
    """The examples of `task` for one `seed` and `fold`.

    No input of another split is trained on, except those of `overlapping_splits`.
    """

    def __init__(self, task: Component[Task], seed: int, fold: int) -> None:
        self.task, self.seed, self.fold = task, seed, fold
        self._source = source = load_dataset(task, seed)
        self.dataset = source.examples
        self.rows = source.get_partition(seed, fold)
        """The indices in `dataset` of each standard split."""
        self.train, val, test = (self.dataset[rows] for rows in self.rows)
        self.by_name = {"val": val, "test": test, "train": self.train}
        self._check_standard_splits()
        self.overlapping_splits = ["test"] if source.allows_overlap else []
        """The test splits that are exempt: by `allow_overlap`, or as they have too few inputs."""
        self._add_further_splits()
        for name, examples in self.by_name.items():
            if examples.target_mask is not None and not examples.target_mask.any():
                raise InputError(
                    f"target_mask selects no target in the {name} split of seed {seed}"
                )
        self.scaling = source.task.scaling(self.train)
        if self.scaling is not None:
            check_scaling(source.task.shapes(), self.scaling, self.train)
        self._trained_rows: dict[object, dict[str, Array]] = {}

    def draw_epoch(self, training: Training, epoch: int) -> Examples | None:
        """Return the new examples of `training` for `epoch`, or None to use the training split."""
        max_length = training.get_curriculum_length(epoch)
        if not (max_length or training.fresh):
            return None
        task = self._source.task.sized(1, max_length) if max_length else self._source.task
        rng = create_rng("fresh", self.seed, self.fold, epoch)
        examples = draw_examples(task, rng, len(self.train))
        if self._source.allows_overlap:
            return examples
        return exclude_inputs(examples, self._held_out_keys, task, rng)

    def find_trained_rows(self, training: Training, epoch_count: int) -> dict[str, Array]:
        """Return masks of the rows whose input occurs in the first `epoch_count` of `training`.

        The keys are the names of `overlapping_splits`.
        """
        has_draws = training.fresh or training.curriculum
        key = has_draws and (training.fresh, training.curriculum, training.epochs, epoch_count)
        if self.overlapping_splits and key not in self._trained_rows:
            keys = {one: compute_input_keys(self.by_name[one]) for one in self.overlapping_splits}
            masks = {name: np.zeros(len(values), bool) for name, values in keys.items()}
            for epoch in range(epoch_count if has_draws else 1):
                epoch_keys = compute_input_keys(self.draw_epoch(training, epoch) or self.train)
                for name, mask in masks.items():
                    mask |= np.isin(keys[name], epoch_keys)
            self._trained_rows[key] = masks
        return self._trained_rows.get(key, {})

    def select_test_subsets(self, training: Training, epoch_count: int) -> dict[str, Array]:
        """Return masks of the test rows that are also scored separately, by split name.

        `unseen` has the rows that the first `epoch_count` of `training` did not train on.
        """
        subsets, mask = self._breakdown_subsets, self.by_name["test"].target_mask
        is_trained = self.find_trained_rows(training, epoch_count).get("test")
        if is_trained is not None and is_trained.any() and not is_trained.all():
            subsets = {"unseen": ~is_trained} | subsets
        return {name: rows for name, rows in subsets.items() if mask is None or mask[rows].any()}

    def scale_examples(self, examples: Examples) -> Examples:
        """Return `examples` in the units that the model trains on."""
        if (scaling := self.scaling) is None:
            return examples
        inputs = examples.inputs
        if scaling.input_fill is not None:
            inputs = np.where(np.isnan(inputs), scaling.input_fill, inputs)
        inputs = (inputs - scaling.input_mean) / scaling.input_scale
        if examples.lengths is not None:
            inputs[~examples.step_mask] = 0
        targets = examples.targets
        if scaling.target_mean is not None:
            targets = (targets - scaling.target_mean) / scaling.target_scale
        return replace(examples, inputs=inputs, targets=targets)

    def unscale_predictions(self, predictions: Array) -> Array:
        """Return the model's `predictions` in the targets' own units."""
        if self.scaling is None or self.scaling.target_mean is None:
            return predictions
        return predictions * self.scaling.target_scale + self.scaling.target_mean

    @cached_property
    def _held_out_keys(self) -> Array:
        names = self.by_name.keys() - {"train", *self.overlapping_splits}
        return np.unique(np.concatenate([compute_input_keys(self.by_name[one]) for one in names]))

    @cached_property
    def _breakdown_subsets(self) -> dict[str, Array]:
        subsets: dict[str, Array] = {}
        for name in self.task.value.breakdown:
            field = get_breakdown_field(self.by_name["test"], name)
            if len(values := np.unique(field)) > MAX_BREAKDOWN_VALUES or field.ndim > 1:
                raise InputError(f"breakdown: {name!r} has more than {MAX_BREAKDOWN_VALUES} values")
            subsets |= {f"test:{name}={value}": field == value for value in values}
        return subsets

    def _add_further_splits(self) -> None:
        source = self._source
        for name, task in create_test_tasks(source.task).items():
            examples, unseen = source.further_splits[name], None
            if not source.allows_overlap:
                train_keys, rng = source.input_keys[self.rows.train], create_rng("test", self.seed)
                # With few samples, only repeated inputs show that the task has few.
                keys = compute_input_keys(examples)
                if not has_few_inputs(keys) or 2 * len(np.unique(keys)) > len(keys):
                    unseen = exclude_inputs(examples, train_keys, task, rng)
            self.by_name[name] = unseen or examples
            if unseen is None:
                self.overlapping_splits.append(name)

    def _check_standard_splits(self) -> None:
        task = self._source.task
        needs_both_labels = task.has_fixed_dataset and task.shapes().kind == "label"
        for name, examples in self.by_name.items():
            location = f"the {name} split of seed {self.seed}"
            if not len(examples):
                raise InputError(
                    f"{location} is empty: there are too few groups or times, or one of them or "
                    "one input has too many rows"
                )
            if needs_both_labels and np.ptp(examples.targets) == 0:
                counts = np.bincount(self.dataset.targets, minlength=2)
                raise InputError(
                    f"{location} has only one class, so it cannot be scored. The data has "
                    f"{counts[1]:,} positive and {counts[0]:,} negative rows; use fewer folds, "
                    "larger splits or more data"
                )
