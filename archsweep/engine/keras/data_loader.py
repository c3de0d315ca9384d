"""The data of one seed, as fixed-shape batches for a compiled model."""

from math import ceil

import numpy as np

from archsweep.core.examples import Examples
from archsweep.core.trial import Trial
from archsweep.engine.common.data_loader import DataLoader
from archsweep.engine.common.pages import Batches, Lanes, Rows
from archsweep.engine.keras.compiled_model import CompiledModel

_EVALUATION_ROWS = 16_384  # examples * steps * cohort size in one micro-batch


class KerasDataLoader(DataLoader[Rows]):
    """Batches the data of `trial` in the layout that `compiled_model` takes."""

    def __init__(self, trial: Trial, compiled_model: CompiledModel) -> None:
        super().__init__(trial)
        self.compiled_model = compiled_model
        self._evaluation_batches: dict[str, Batches] = {}

    def make_training_batches(self, trial: Trial, epoch: int) -> list[Batches]:
        """Return the batches of `trial` in `epoch`, in groups of equal shape."""
        layout, order, batch_size = self.shuffle_epoch(trial, epoch)
        remainder = len(order) % batch_size
        if self.compiled_model.accepts_padding_rows or not remainder:
            return [layout.make_batches(order, batch_size)]
        return [
            layout.make_batches(order[:-remainder], batch_size),
            layout.make_batches(order[-remainder:], remainder),
        ]

    def get_evaluation_batches(self, split: str) -> Batches:
        """Return the cached, unshuffled batches of the split named `split`."""
        if split not in self._evaluation_batches:
            order = np.arange(len(self.splits.by_name[split]))
            batch_size = self._compute_evaluation_batch_size(split)
            global_mean = self.compiled_model.objective.model_loss is None
            batches = self.get_layout(split).make_batches(order, batch_size, global_mean)
            self._evaluation_batches[split] = batches
        return self._evaluation_batches[split]

    def _compute_evaluation_batch_size(self, split: str) -> int:
        model, inputs = self.compiled_model, self.splits.by_name[split].inputs
        steps = inputs.shape[1] if inputs.ndim > 2 else 1
        max_size = _EVALUATION_ROWS // model.cohort_size // (1 if model.is_template else steps)
        if self.trial.training.value.cohort:
            max_size *= 64  # a GPU is fastest on few, large batches
        elif model.is_packed:
            max_size //= 8  # a packed batch then fits in the cache
        if model.objective.model_loss:  # it may ignore the weight 0 of a padding row
            return next(size for size in range(max(max_size, 1), 0, -1) if not len(inputs) % size)
        # The standard splits share the shape that suits validation, which runs most often.
        example_count = len(self.splits.by_name["val" if split in ("train", "test") else split])
        return ceil(example_count / ceil(example_count / max(max_size, 8)))

    def _create_layout(self, examples: Examples, reference: Examples) -> Rows:
        scaled, shapes = self.splits.scale_examples(examples), self.trial.shapes
        if not self.compiled_model.is_packed:
            return Rows(scaled, shapes, self.positive_weight, self.compiled_model.takes_mask)
        # A cohort needs equal counts of micro-batches, and a GPU as few steps as possible.
        has_cohort = bool(self.trial.training.value.cohort)
        return Lanes(scaled, shapes, self.positive_weight, None if has_cohort else reference)
