import numpy as np
import pytest

from archsweep.engine.native.data_loader import NativeDataLoader
from archsweep.engine.native.trial_state import NativeTrialState

TASK = {"name": "cycle", "samples": 50, "max_swaps": 5}  # one batch an epoch, with batch_size=50


@pytest.mark.parametrize(
    "model",
    [
        {"name": "gru", "layers": 3, "units": 9, "init": "keras"},
        {"name": "dense", "hidden": [9, 9], "activation": "tanh"},
    ],
)
def test_gradient_with_dropout_matches_finite_differences(plan_trials, model):
    (trial,) = plan_trials(TASK, model | {"dropout": 0.4}, batch_size=50, learning_rate=1e-30)
    state = NativeTrialState(trial, NativeDataLoader(trial))
    batches = state.loader.make_training_batches(trial, 0)
    values, gradient, *_ = state._weights._buffers

    def compute_loss(weights):
        values[:] = weights
        state.train_epoch(batches)
        return state.curve[-1][0]

    initial_weights = values.copy()
    compute_loss(initial_weights)
    norm = np.linalg.norm(gradient)
    step = gradient / norm * 0.01
    difference = compute_loss(initial_weights + step) - compute_loss(initial_weights - step)
    assert difference / 0.02 == pytest.approx(norm, rel=0.003)


def test_dropout_retains_the_expected_fraction_and_preserves_the_mean(plan_trials):
    (trial,) = plan_trials(TASK, {"name": "dense", "hidden": [500], "dropout": 0.3}, batch_size=50)
    state = NativeTrialState(trial, NativeDataLoader(trial))
    _, hidden_bias, output_kernel, _ = state._weights._create_views(state._weights.values)
    state._weights.values[:], hidden_bias[:] = 0, 1
    state.train_epoch(state.loader.make_training_batches(trial, 0))
    buffers = state._plans[True]._buffers
    activations = next(buffer for buffer in buffers if np.isclose(buffer, 1 / 0.7).any())
    unit_count = len(state.splits.train) * output_kernel.size
    assert np.count_nonzero(activations) / unit_count == pytest.approx(0.7, abs=0.015)
