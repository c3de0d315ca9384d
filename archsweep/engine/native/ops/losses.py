"""The kernels that compute a batch's loss, and its gradient or its predictions."""

from math import inf
from operator import add
from typing import NamedTuple

from archsweep.engine.native.batches import load_batch_record
from archsweep.engine.native.jit.compiler import kernel
from archsweep.engine.native.jit.values import (
    FLOAT_VECTOR,
    LANES,
    Int,
    Value,
    Variable,
    broadcast,
    load_broadcast,
    load_int64,
    load_vector,
    loop_range,
    maximum,
    store_first_lane,
    store_vector,
    to_value,
    where,
)
from archsweep.engine.native.kernels.functions import (
    absolute,
    apply_activation,
    exp,
    ln,
    log1p,
    reduce_lanes,
)
from archsweep.engine.native.ops.layers import NativeTensor


class Loss(NamedTuple):
    """Writes the loss and the gradient of `outputs` or, if it has none, the predictions."""

    outputs: NativeTensor
    has_uint8_targets: bool
    has_row_weights: bool

    @kernel
    def compute_elementwise(self, is_squared_error: bool, from_logits: bool) -> None:
        """Compute binary cross-entropy unless `is_squared_error`. `from_logits` adds a sigmoid."""
        batch, outputs, total = load_batch_record(), self.outputs.values, Variable(to_value(0.0))
        loss_scale = load_broadcast(batch.loss_scale)
        for row, column in outputs.loop_vectors(batch.output_row_count):
            target_row = load_int64(batch.target_indices, row)
            index = target_row * outputs.columns + column
            is_valid = _get_lane_indices(column) < broadcast(outputs.columns, FLOAT_VECTOR)
            output = outputs.load(row, column)
            target = load_vector(batch.targets, index, self.has_uint8_targets)
            if self.has_row_weights:
                weight = loss_scale * load_broadcast(batch.weights, target_row)
            else:
                weight = loss_scale * load_vector(batch.weights, index)
            prediction, derivative = (
                apply_activation("sigmoid", output) if from_logits else (output, 1.0)
            )
            error = prediction - target
            if is_squared_error:
                loss, gradient = error * error, 2 * error * derivative
            else:
                loss = maximum(output, 0.0) - output * target + log1p(exp(0 - absolute(output)))
                gradient = error
            total.value += where(is_valid, loss * weight, 0.0)
            self._store_result(row, column, prediction, where(is_valid, gradient * weight, 0.0))
        store_first_lane(batch.loss, reduce_lanes(add, total.value))

    @kernel
    def compute_categorical(self, class_count: Int) -> None:
        """Compute the softmax cross-entropy of each group of `class_count` logits."""
        batch, outputs, total = load_batch_record(), self.outputs.values, Variable(to_value(0.0))
        targets_per_row = outputs.columns // class_count

        def load_logits(row: Value, column: Value, start: Value) -> Value:
            is_valid = _get_lane_indices(start) < broadcast(class_count, FLOAT_VECTOR)
            return where(is_valid, outputs.load(row, column + start), -inf)

        for row in loop_range(batch.output_row_count):
            for group in loop_range(targets_per_row):
                target_row = load_int64(batch.target_indices, row)
                index = target_row * targets_per_row + group
                target, column = load_broadcast(batch.targets, index), group * class_count
                weight = load_broadcast(
                    batch.weights, target_row if self.has_row_weights else index
                )
                weight *= load_broadcast(batch.loss_scale)
                lane_maxima, lane_sums = Variable(to_value(-inf)), Variable(to_value(0.0))
                for start in loop_range(class_count, LANES):
                    lane_maxima.value = maximum(lane_maxima.value, load_logits(row, column, start))
                max_logit = reduce_lanes(maximum, lane_maxima.value)
                for start in loop_range(class_count, LANES):
                    lane_sums.value += exp(load_logits(row, column, start) - max_logit)
                normalizer = reduce_lanes(add, lane_sums.value)
                for start in loop_range(class_count, LANES):
                    shifted = load_logits(row, column, start) - max_logit
                    is_target = _get_lane_indices(start) == target
                    total.value += where(is_target, (ln(normalizer) - shifted) * weight, 0.0)
                    prediction = exp(shifted) / normalizer
                    gradient = (prediction - where(is_target, 1.0, 0.0)) * weight
                    self._store_result(row, column + start, prediction, gradient)
        store_first_lane(batch.loss, reduce_lanes(add, total.value))

    def _store_result(self, row: Value, column: Value, prediction: Value, gradient: Value) -> None:
        """Lanes past the end of a group spill into the next group, which then overwrites them."""
        if self.outputs.gradient is None:
            index = row * self.outputs.values.columns + column
            store_vector(load_batch_record().predictions, index, prediction)
        else:
            if self.outputs.is_relu_output:
                gradient = where(self.outputs.values.load(row, column) > 0, gradient, 0.0)
            self.outputs.gradient.store(row, column, gradient)


def _get_lane_indices(start: Value) -> Value:
    return broadcast(start, FLOAT_VECTOR) + to_value(list(range(LANES)))
