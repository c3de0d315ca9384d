"""From equal initial weights and batches, the engine must reach the weights of `model.fit`."""

import keras
import numpy as np
import pytest
from keras import layers

from archsweep.core.trial import create_rng
from archsweep.core.trial_result import TimeBasis
from archsweep.engine.common.pages import Lanes
from archsweep.engine.keras.cohort import Cohort
from archsweep.engine.selection import select_engine
from archsweep.execution.worker import train_trials

CYCLE = {"name": "cycle", "samples": 200}  # 140 training rows, so the last batch is partial
ADDITION = {"name": "addition", "samples": 200}
GRU = {"name": "gru", "layers": 2, "units": 8, "dropout": 0}
EPOCH_COUNT = 2


def train_cohort(trials):
    """Return each trial's trained state, and each trial's initial weights."""
    cohort = Cohort(trials[0])
    states = [cohort.create_state(trial) for trial in trials]
    initial_weights = [state.get_weights() for state in states]
    for _ in range(EPOCH_COUNT):
        cohort.train_epoch(states)
    return states, initial_weights


def assert_matches_fit(state, initial_weights, optimizer, loss, **fit_arguments):
    trial, train = state.trial, state.splits.train
    model = trial.model.value.build(trial.shapes)
    model.set_weights(initial_weights)
    model.compile(optimizer, loss, jit_compile=False)
    expected_losses = []
    for epoch in range(EPOCH_COUNT):
        examples = train[create_rng("shuffle", trial.seed, 0, epoch).permutation(len(train))]
        inputs = examples.inputs.astype("float32")
        if len(model.inputs) == 2:
            inputs = [inputs, examples.step_mask]
        targets = examples.targets.astype("float32").reshape(len(examples), -1)
        batch_size = trial.training.value.batch_size
        history = model.fit(inputs, targets, batch_size, shuffle=False, verbose=0, **fit_arguments)
        expected_losses += history.history["loss"]

    expected_weights = model.get_weights()
    pairs = zip(initial_weights, expected_weights, strict=True)
    assert max(np.abs(initial - final).max() for initial, final in pairs) > 1e-3
    for actual, expected in zip(state.get_weights(), expected_weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)
    np.testing.assert_allclose([loss for loss, _ in state.curve], expected_losses, rtol=1e-4)


def test_stacked_gru_on_mixed_lengths(plan_trials, monkeypatch):
    # With this shape, some batches accumulate the gradients of two micro-batches.
    monkeypatch.setattr(Lanes, "compute_batch_shape", lambda self, batch_size: (24, 14))
    trials = plan_trials(CYCLE, GRU, learning_rate=0.003, engine="keras")
    (state,), (initial_weights,) = train_cohort(trials)
    assert set(np.diff(state.loader.make_training_batches(state.trial, 0)[0].bounds)) == {1, 2}
    targets = state.splits.train.targets
    class_weight = {0: 1, 1: (targets == 0).sum() / targets.sum()}
    optimizer = keras.optimizers.Adam(0.003)
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    assert_matches_fit(state, initial_weights, optimizer, loss, class_weight=class_weight)


def test_dense_models_in_one_template_with_different_rates_and_clipping(plan_trials):
    model = {"name": "dense", "output_activation": "relu", "grid": {"hidden": [[7, 20], [32, 5]]}}
    settings = {"loss": "mse", "batch_size": 50, "clip_norm": 0.1, "weight_decay": 0.1}
    grid = {"learning_rate": [0.001, 0.01]}
    trials = plan_trials(ADDITION, model, seeds=2, grid=grid, engine="keras", **settings)
    assert len({select_engine(trial).program_key for trial in trials}) == 1
    states, initial_weights = train_cohort(trials)
    for index in 0, 7:
        rate = trials[index].training.value.learning_rate
        optimizer = keras.optimizers.Adam(rate, global_clipnorm=0.1, weight_decay=0.1)
        assert_matches_fit(states[index], initial_weights[index], optimizer, "mse")


class ActivityPenalty(layers.Layer):
    def call(self, inputs):
        self.add_loss(0.1 * keras.ops.mean(inputs**2))
        return inputs


def build_regularized_model(shapes):
    return keras.Sequential(
        [
            keras.Input(shapes.input_shape),
            layers.Flatten(),
            layers.Dense(8, use_bias=False, kernel_regularizer=keras.regularizers.L2(0.05)),
            layers.BatchNormalization(),
            ActivityPenalty(),
            layers.Dense(shapes.output_size, "sigmoid", kernel_constraint="max_norm"),
        ]
    )


@pytest.mark.parametrize(
    ("optimizer", "settings"), [("sgd", {"momentum": 0.9}), ("rmsprop", {"epsilon": 1e-3})]
)
def test_custom_model_with_normalization_and_penalties(plan_trials, optimizer, settings):
    training = {"optimizer": optimizer, "optimizer_settings": settings, "batch_size": 50}
    trials = plan_trials(ADDITION, build_regularized_model, learning_rate=0.01, **training)
    (state,), (initial_weights,) = train_cohort(trials)
    reference_optimizer = keras.optimizers.get({"class_name": optimizer, "config": settings})
    reference_optimizer.learning_rate = 0.01
    assert_matches_fit(state, initial_weights, reference_optimizer, "binary_crossentropy")


@pytest.mark.parametrize(("task", "model"), [(CYCLE, GRU), (ADDITION, build_regularized_model)])
def test_seeds_in_a_cohort_match_separate_training(plan_trials, task, model):
    cohort_results, separate_results = (
        train_trials(plan_trials(task, model, seeds=2, epochs=2, engine="keras", **settings))
        for settings in ({"cohort": 3}, {})
    )
    for actual, expected in zip(cohort_results, separate_results, strict=True):
        assert actual.summary.time_basis is TimeBasis.SHARED
        assert expected.summary.time_basis is TimeBasis.MEASURED
        np.testing.assert_allclose(actual.curve, expected.curve, rtol=1e-4)
        assert actual.scores["mse"] == pytest.approx(expected.scores["mse"], rel=1e-4)
