"""One Adam update of all of a model's weights."""

from math import log
from operator import add
from typing import NamedTuple

import numpy as np

from archsweep.engine.native.batches import load_batch_record
from archsweep.engine.native.jit.compiler import kernel
from archsweep.engine.native.jit.values import (
    FLOAT_VECTOR,
    LANES,
    Int,
    Operand,
    Value,
    Variable,
    broadcast,
    load_broadcast,
    load_vector,
    loop_range,
    minimum,
    sqrt,
    store_vector,
    to_value,
)
from archsweep.engine.native.kernels.functions import expm1, reduce_lanes


class Adam(NamedTuple):
    """The first four fields are addresses of `size` floats each. The defaults are Keras'."""

    weights: Int
    gradients: Int
    first_moments: Int
    second_moments: Int
    size: Int
    clip_norm: float | None = None
    has_torch_epsilon: bool = False
    """Whether to add epsilon after the bias correction, as PyTorch does."""
    weight_decay: float = 0.0
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    @kernel
    def update_weights(self) -> None:
        """Take one step, at the learning rate of the current batch."""
        batch = load_batch_record()
        rate, step = load_broadcast(batch.learning_rate), broadcast(batch.step, FLOAT_VECTOR)
        correction_1 = _compute_bias_correction(self.beta_1, step)
        correction_2 = _compute_bias_correction(self.beta_2, step)
        step_size = rate * sqrt(correction_2) / correction_1
        epsilon = self.epsilon * (sqrt(correction_2) if self.has_torch_epsilon else 1)
        clip_scale = self._compute_clip_scale()
        addresses = self.weights, self.gradients, self.first_moments, self.second_moments
        for index in loop_range(self.size, LANES):
            weight, gradient, first_moment, second_moment = (
                load_vector(address, index) for address in addresses
            )
            gradient *= clip_scale
            first_moment += (gradient - first_moment) * (1 - self.beta_1)
            second_moment += (gradient * gradient - second_moment) * (1 - self.beta_2)
            if self.weight_decay:
                weight -= weight * self.weight_decay * rate
            weight -= first_moment * step_size / (sqrt(second_moment) + epsilon)
            store_vector(self.weights, index, weight)
            store_vector(self.first_moments, index, first_moment)
            store_vector(self.second_moments, index, second_moment)

    def _compute_clip_scale(self) -> Operand:
        if self.clip_norm is None:
            return 1.0
        total = Variable(to_value(0.0))
        for index in loop_range(self.size, LANES):
            total.value += load_vector(self.gradients, index) * load_vector(self.gradients, index)
        norm = sqrt(reduce_lanes(add, total.value))
        return minimum(self.clip_norm / norm, 1.0) + (norm - norm)  # NaN if the norm is infinite


def _compute_bias_correction(beta: float, step: Value) -> Value:
    """Return 1 - `beta` ** `step`, with `beta` rounded to float32 as in Keras."""
    return 0 - expm1(step * log(float(np.float32(beta)) or 1e-38))
