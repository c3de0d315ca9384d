"""The data of one seed, as batch records for the native kernels."""

from math import ceil

import numpy as np

from archsweep.core.examples import Examples
from archsweep.core.graph import is_recurrent
from archsweep.core.trial import Trial
from archsweep.engine.common.data_loader import DataLoader
from archsweep.engine.native.batches import BatchTable, RecordLayout
from archsweep.engine.selection import select_engine

_EVALUATION_BATCH_SIZE = 48  # a multiple of every matmul tile height, and small for the cache
_MAX_EVALUATION_ROWS = 50_000  # limits the batch size for very long sequences


class NativeDataLoader(DataLoader[RecordLayout]):
    """Batches the data of `trial`: by step if its graph is recurrent, else by example."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self._evaluation_batches: dict[str, BatchTable] = {}

    def make_training_batches(
        self, trial: Trial, epoch: int, completed_steps: int | None = None
    ) -> BatchTable:
        """Return the batches of `trial` in `epoch` (from 0).

        They follow `completed_steps` optimizer steps: by default, those of all earlier epochs.
        """
        layout, order, batch_size = self.shuffle_epoch(trial, epoch)
        if completed_steps is None:
            completed_steps = epoch * ceil(len(order) / batch_size)
        return layout.make_batches(order, batch_size, completed_steps)

    def get_evaluation_batches(self, split: str) -> BatchTable:
        """Return the cached, unshuffled batches of the split named `split`."""
        if split not in self._evaluation_batches:
            layout, order = self.get_layout(split), np.arange(len(self.splits.by_name[split]))
            batch_size = min(_EVALUATION_BATCH_SIZE, ceil(_MAX_EVALUATION_ROWS / layout.max_length))
            self._evaluation_batches[split] = layout.make_batches(order, batch_size)
        return self._evaluation_batches[split]

    def _create_layout(self, examples: Examples, reference: Examples) -> RecordLayout:
        scaled, graph = self.splits.scale_examples(examples), select_engine(self.trial).graph
        return RecordLayout(scaled, self.trial.shapes, self.positive_weight, is_recurrent(graph))
