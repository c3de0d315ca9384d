"""Describes batches as the records that kernels read. The examples themselves are not copied."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archsweep.core.examples import Array, Examples, Shapes
from archsweep.engine.common.pages import Rows, split_into_batches
from archsweep.engine.native.jit.compiler import get_record_address
from archsweep.engine.native.jit.values import LANES, Value, load_int64


class BatchRecord[T](NamedTuple):
    """The int64 fields of one batch. A row is a flat example, or one unpadded step of a sequence.

    Sequences are sorted longest first and rows are time-major, so the sequences of each step are
    a prefix of those of the previous step.
    """

    step: T
    """The optimizer step, counted from 1 across epochs."""
    row_count: T
    output_row_count: T
    """The rows that have targets."""
    max_length: T
    # The remaining fields are addresses.
    step_row_counts: T
    """The rows of each time step."""
    last_rows: T
    """The last row of each sequence."""
    input_indices: T
    """The index of each row in `inputs`."""
    target_indices: T
    """The index of each output row in `targets` and `weights`."""
    inputs: T
    targets: T
    weights: T
    loss_scale: T
    """The factor that converts the weighted sum of losses to a mean."""
    learning_rate: T
    loss: T
    predictions: T


def load_batch_record() -> BatchRecord[Value]:
    """Return the record of the batch that the traced kernel is processing."""
    field_count = len(BatchRecord._fields)
    return BatchRecord(*(load_int64(get_record_address(), index) for index in range(field_count)))


class BatchSpec(NamedTuple):
    """The sizes and dtypes for which an execution plan's buffers and kernels are built."""

    max_rows: int
    batch_size: int
    features: int
    has_uint8_inputs: bool
    targets_per_row: int
    has_uint8_targets: bool
    has_row_weights: bool
    """Whether all targets of a row have one weight."""


@dataclass(frozen=True)
class BatchTable:
    """The records of some batches, and the arrays that they point to."""

    spec: BatchSpec
    records: Array
    """(batches, fields of BatchRecord)."""
    learning_rates: Array
    """(batches,). Set them before training."""
    losses: Array
    predictions: Array
    """The concatenated output rows."""
    target_indices: Array
    referenced_arrays: list[Array]
    """Keeps the other arrays that `records` points to alive."""


class RecordLayout:
    """The flat tables of inputs, targets and weights that batch records index.

    Args:
        examples: The examples, already scaled.
        shapes: Their shapes.
        positive_weight: The loss weight of a positive label.
        is_recurrent: Whether a row is one step, rather than one flattened example.
    """

    def __init__(
        self, examples: Examples, shapes: Shapes, positive_weight: float, is_recurrent: bool
    ) -> None:
        self._rows = rows = Rows(examples, shapes, positive_weight)
        count, inputs = len(examples), rows.inputs[0]
        self._class_count = shapes.class_count
        self._has_step_targets = is_recurrent and shapes.per_step > 0
        self.max_length, self._lengths = 1, np.ones(count, int)
        if is_recurrent:
            length_factor = max(1, shapes.per_step)
            self.max_length = inputs.shape[1] * length_factor
            self._lengths = examples.step_counts * length_factor
            inputs = inputs.reshape(*inputs.shape[:2], -1)
            inputs = np.pad(inputs, [(0, 0), (0, self.max_length - inputs.shape[1]), (0, 0)])
        if self._lengths.min() < 1 or self._lengths.max() > self.max_length:
            raise ValueError(
                f"expected lengths from 1 to {examples.inputs.shape[1]}, received "
                f"{examples.step_counts.min()} to {examples.step_counts.max()}"
            )
        self.features = inputs.size // (count * self.max_length)
        output_rows_per_example = self.max_length if self._has_step_targets else 1
        self._targets_per_row = rows.targets.shape[1] // output_rows_per_example
        # Shuffled batches access these tables randomly, so compact ones save cache misses.
        is_vector_weight = shapes.is_real and examples.target_mask is None
        weights = rows.weights / (shapes.outputs if is_vector_weight else 1)
        self._has_row_weights = weights.size * self._targets_per_row == rows.targets.size
        if not self._has_row_weights:
            weights = weights.repeat(rows.targets.shape[1] // weights.shape[1], axis=1)
        targets = rows.targets.astype("float32") if self._class_count else rows.targets
        # A vector load may start at the last element.
        self._inputs, self._targets, self._weights = (
            np.pad(table.ravel(), (0, LANES)) for table in (inputs, targets, weights)
        )

    def make_batches(
        self, order: Array, batch_size: int, completed_steps: int | None = None
    ) -> BatchTable:
        """Split `order` into batches of `batch_size`.

        They are training batches that follow `completed_steps` optimizer steps or, if that is
        None, inference batches whose losses sum to the mean over all examples.
        """
        is_training = completed_steps is not None
        indices, is_valid = split_into_batches(order, batch_size)
        loss_scales = self._rows.compute_loss_scales(indices, is_valid, not is_training).ravel()
        lengths = self._lengths[indices] * is_valid
        longest_first = np.argsort(-lengths, axis=1, kind="stable")
        indices = np.take_along_axis(indices, longest_first, 1)
        lengths = np.take_along_axis(lengths, longest_first, 1)
        time_steps = np.arange(self.max_length)[:, None]
        is_active = lengths[:, None] > time_steps  # (batches, steps, batch size)
        step_row_counts = is_active.sum(axis=2)
        step_offsets = step_row_counts.cumsum(1) - step_row_counts
        last_rows = np.take_along_axis(step_offsets, lengths - 1, 1) + np.arange(batch_size)
        input_indices = (indices[:, None] * self.max_length + time_steps)[is_active]
        row_counts = step_row_counts.sum(axis=1)
        if self._has_step_targets:
            output_row_counts, target_indices = row_counts, input_indices
        else:
            output_row_counts, target_indices = step_row_counts[:, 0], indices[is_valid]

        batch_count = len(indices)
        outputs_per_row = self._targets_per_row * (self._class_count or 1)
        learning_rates, losses = np.zeros((2, batch_count), "float32")
        prediction_count = 0 if is_training else len(target_indices) * outputs_per_row
        predictions = np.zeros(prediction_count + LANES, "float32")
        columns = BatchRecord[Array | int](
            step=(completed_steps or 0) + np.arange(1, batch_count + 1),
            row_count=row_counts,
            output_row_count=output_row_counts,
            max_length=lengths[:, 0],
            step_row_counts=_get_addresses(step_row_counts, np.full(batch_count, self.max_length)),
            last_rows=_get_addresses(last_rows, np.full(batch_count, batch_size)),
            input_indices=_get_addresses(input_indices, row_counts),
            target_indices=_get_addresses(target_indices, output_row_counts),
            inputs=self._inputs.ctypes.data,
            targets=self._targets.ctypes.data,
            weights=self._weights.ctypes.data,
            # Inference batches share one scale.
            loss_scale=_get_addresses(loss_scales, np.full(batch_count, is_training)),
            learning_rate=_get_addresses(learning_rates, np.ones(batch_count)),
            loss=_get_addresses(losses, np.ones(batch_count)),
            predictions=_get_addresses(predictions, output_row_counts * outputs_per_row),
        )
        records = np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.int64)
        spec = BatchSpec(
            max_rows=batch_size * self.max_length,
            batch_size=batch_size,
            features=self.features,
            has_uint8_inputs=self._inputs.dtype == np.uint8,
            targets_per_row=self._targets_per_row,
            has_uint8_targets=self._targets.dtype == np.uint8,
            has_row_weights=self._has_row_weights,
        )
        arrays = [step_row_counts, last_rows, input_indices, loss_scales]
        arrays += [self._inputs, self._targets, self._weights]
        return BatchTable(
            spec, records, learning_rates, losses, predictions, target_indices, arrays
        )

    def gather_predictions(self, batches: BatchTable) -> Array:
        """Return the predictions in `batches` shaped as the targets, with an axis for classes."""
        rows = batches.predictions[:-LANES].reshape(len(batches.target_indices), -1)
        class_axis = (self._class_count,) if self._class_count else ()
        predictions = np.zeros((*self._rows.target_shape, *class_axis), "float32")
        predictions.reshape(-1, rows.shape[1])[batches.target_indices] = rows
        return predictions


def _get_addresses(values: Array, sizes: Array) -> Array:
    """Return the addresses of the consecutive segments of `values` that have `sizes`."""
    sizes = sizes.astype(np.int64)
    return values.ctypes.data + (sizes.cumsum() - sizes) * values.itemsize
