"""Converts examples to batches of one fixed shape, which a compiled model requires.

A batch is one micro-batch, or several whose gradients are accumulated.
"""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from archsweep.core.examples import Array, Examples, Shapes


@dataclass(frozen=True)
class Batches:
    """The first axis of every array indexes micro-batches."""

    inputs: list[Array]
    targets: Array
    """(micro-batches, rows, targets), or (micro-batches, rows, outputs) for real targets."""
    weights: Array
    """(micro-batches, rows, targets or 1). A batch's loss is the sum of its losses times these.

    A real vector is one target, unless it has a mask: then each of its elements is one.
    """
    source_rows: Array
    """(micro-batches, rows): the index of each row in the layout's tables."""
    bounds: Array | None = None
    """Batch i is the micro-batches bounds[i] up to bounds[i + 1]. None: one for each batch."""

    @property
    def arrays(self) -> list[Array]:
        return [*self.inputs, self.targets, self.weights]

    @property
    def batch_count(self) -> int:
        return len(self.targets) if self.bounds is None else len(self.bounds) - 1


class Rows:
    """A layout with one example in each row, and one micro-batch for each batch.

    Args:
        examples: The examples, already scaled.
        shapes: Their shapes.
        positive_weight: The loss weight of a positive label.
        with_mask: Whether to add the step mask as a second input.
    """

    def __init__(
        self, examples: Examples, shapes: Shapes, positive_weight: float, with_mask: bool = False
    ) -> None:
        count = len(examples)
        self.target_shape = examples.targets.shape
        self.inputs = [_to_compact_dtype(examples.inputs)]
        if with_mask:
            self.inputs.append(examples.step_mask)
        self.targets = _to_compact_dtype(examples.targets).reshape(count, -1)
        if examples.target_mask is None:
            target_count = self.targets.shape[1] // (shapes.outputs if shapes.is_real else 1)
            self.weights = np.ones((count, 1), "float32")
            self.target_counts = np.full(count, target_count)
        else:
            self.weights = examples.target_mask.reshape(count, -1).astype("float32")
            self.target_counts = self.weights.sum(axis=1)
        if shapes.kind == "label":
            self.weights *= np.where(self.targets, positive_weight, 1)

    def make_batches(self, order: Array, batch_size: int, global_mean: bool = False) -> Batches:
        """Split `order` into batches of `batch_size`, and pad the last with rows of weight zero.

        The weights average over each batch or, with `global_mean`, over all of them.
        """
        indices, is_valid = split_into_batches(order, batch_size)
        scales = self.compute_loss_scales(indices, is_valid, global_mean)
        weights = self.weights[indices] * (is_valid * scales)[..., None]
        inputs = [np.take(values, indices, axis=0) for values in self.inputs]
        return Batches(inputs, np.take(self.targets, indices, axis=0), weights, indices)

    def gather(self, batches: Batches, predictions: Array) -> Array:
        """Shape the concatenated `predictions` on the unshuffled `batches` as the targets."""
        valid_predictions = predictions[: self.target_shape[0]]
        return valid_predictions.reshape(*self.target_shape, *predictions.shape[2:])

    def compute_loss_scales(self, indices: Array, is_valid: Array, global_mean: bool) -> Array:
        """Return 1 / the count of scored targets in each batch or, with `global_mean`, in all.

        `indices` and `is_valid` are the result of `split_into_batches`.
        """
        counts = self.target_counts[indices] * is_valid
        totals = counts.sum(axis=None if global_mean else 1, keepdims=True)
        return (1 / np.maximum(totals, 1)).astype("float32")


class Lanes(Rows):
    """A layout that concatenates sequences in a few lanes, to minimize padding. A row is a step.

    One micro-batch holds nearly every batch. A longer batch takes a second one, and their gradients
    are accumulated, so packing never changes which examples share a batch.

    Args:
        examples: The sequences, already scaled.
        shapes: Their shapes.
        positive_weight: The loss weight of a positive label.
        reference: Sizes the micro-batches, equally for all seeds. None: one lane for each sequence.
    """

    def __init__(
        self, examples: Examples, shapes: Shapes, positive_weight: float, reference: Examples | None
    ) -> None:
        super().__init__(examples, shapes, positive_weight)
        count, steps = examples.inputs.shape[:2]
        length_factor = max(1, shapes.per_step)
        self.max_length = steps * length_factor
        self.lengths = examples.step_counts * length_factor
        self.reference_lengths = (
            None if reference is None else reference.step_counts * length_factor
        )
        positions = np.arange(1, self.max_length + 1, dtype="int32")
        inputs = self.inputs[0].reshape(count, steps, -1)
        inputs = np.pad(inputs, [(0, 0), (0, self.max_length - steps), (0, 0)])
        if shapes.per_step:
            self.last_rows = None
            targets = self.targets.reshape(count, self.max_length, -1)
            width = max(self.weights.shape[1], self.max_length)
            weights = np.broadcast_to(self.weights, (count, width))
        else:
            self.last_rows = np.arange(count) * self.max_length + self.lengths - 1
            targets = self.targets[:, None].repeat(self.max_length, axis=1)
            weights = self.weights[:, None] * (positions == self.lengths[:, None])[..., None]
        self.tables = [
            # Padding steps read the extra last row.
            np.pad(values.reshape(count * self.max_length, -1), [(0, 1), (0, 0)])
            for values in (inputs, np.tile(positions, count), targets, weights)
        ]

    def compute_batch_shape(self, batch_size: int) -> tuple[int, int]:
        """Return the (steps, lanes) for `batch_size` sequences: two SDs above their mean total."""
        if (lengths := self.reference_lengths) is None:
            return self.max_length, batch_size
        total_steps = batch_size * lengths.mean() + 2 * sqrt(batch_size) * lengths.std()
        # Lanes somewhat longer than the longest sequence fill far more evenly.
        lanes = max(1, round(total_steps / (1.33 * self.max_length)))
        if lanes >= 0.7 * batch_size:
            return self.max_length, batch_size
        return max(self.max_length, ceil(total_steps / lanes) + 1), lanes

    def make_batches(self, order: Array, batch_size: int, global_mean: bool = False) -> Batches:
        steps, lanes = self.compute_batch_shape(batch_size)
        indices, is_valid = split_into_batches(order, batch_size)
        lengths = self.lengths[indices] * is_valid
        lane, start, micro_batch_counts = pack_sequences(lengths, steps, lanes)
        bounds = np.concatenate([[0], micro_batch_counts.cumsum()]).astype("int32")
        capacity = bounds[-1]
        if lanes < batch_size and not global_mean:
            # Spare micro-batches keep the shape constant across epochs, which avoids recompiling.
            capacity = len(indices) + len(indices) // 8 + 4
        while capacity < bounds[-1]:
            capacity *= 2

        micro_batch = bounds[:-1, None] + lane // lanes
        first_rows = ((micro_batch * steps + start) * lanes + lane % lanes).ravel()
        lengths = lengths.ravel()
        step = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
        source_rows = np.full((capacity, steps * lanes), -1)
        table_rows = (indices.ravel() * self.max_length).repeat(lengths) + step
        source_rows.ravel()[first_rows.repeat(lengths) + step * lanes] = table_rows

        inputs, positions, targets, weights = (
            np.take(table, source_rows, 0) for table in self.tables
        )
        scales = self.compute_loss_scales(indices, is_valid, global_mean)
        scales = np.broadcast_to(scales, (len(indices), 1))
        weights[: bounds[-1]] *= scales.repeat(micro_batch_counts, axis=0)[..., None]
        return Batches(
            [inputs.reshape(capacity, steps, lanes, -1), positions.reshape(capacity, steps, lanes)],
            targets,
            weights,
            source_rows,
            None if self.reference_lengths is None else bounds,
        )

    def gather(self, batches: Batches, predictions: Array) -> Array:
        rows = np.zeros(len(self.tables[0]), np.intp)
        rows[batches.source_rows.ravel()] = np.arange(batches.source_rows.size)
        output_rows = rows[:-1] if self.last_rows is None else rows[self.last_rows]
        return predictions[output_rows].reshape(*self.target_shape, *predictions.shape[2:])


def pack_sequences(lengths: Array, steps: int, lanes: int) -> tuple[Array, Array, Array]:
    """Assign each batch's sequences, longest first, to the least loaded lane.

    Args:
        lengths: (batches, batch size) sequence lengths.
        steps: The length of a lane.
        lanes: The lanes in one micro-batch.

    Returns:
        Each sequence's lane, counted across its batch's micro-batches; each sequence's first
        step; and each batch's count of micro-batches.
    """
    lane, start = np.zeros_like(lengths), np.zeros_like(lengths)
    counts = np.zeros(len(lengths), int)
    longest_first = np.argsort(-lengths, axis=1, kind="stable")
    pending = np.arange(len(lengths))
    while len(pending):
        counts[pending] += 1
        loads = np.zeros((len(pending), counts[pending[0]] * lanes), int)
        rows = np.arange(len(pending))
        for sequence in longest_first[pending].T:
            lane[pending, sequence] = least_loaded = loads.argmin(axis=1)
            start[pending, sequence] = loads[rows, least_loaded]
            loads[rows, least_loaded] += lengths[pending, sequence]
        pending = pending[loads.max(axis=1) > steps]
    return lane, start, counts


def split_into_batches(order: Array, batch_size: int) -> tuple[Array, Array]:
    """Return `order` padded to (batches, `batch_size`), and a mask that is False on the padding."""
    shape = ceil(len(order) / batch_size), batch_size
    return np.resize(order, shape), np.arange(shape[0] * batch_size).reshape(shape) < len(order)


def _to_compact_dtype(values: Array) -> Array:
    """Keep uint8, which is cheaper to copy in each epoch, and cast the rest to float32."""
    return values if values.dtype == np.uint8 else values.astype("float32", copy=False)
