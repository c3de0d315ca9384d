from functools import partial
from unittest.mock import Mock

import keras
import numpy as np
import pytest

from archsweep.core.training import Training
from archsweep.core.trial_result import TrialStatus
from archsweep.engine.keras.cohort import Cohort
from archsweep.engine.keras.compiled_model import get_compiled_model
from archsweep.execution.worker import train_trials

ADDITION = {"name": "addition", "bits": 4, "samples": 200}
CYCLE = {"name": "cycle", "samples": 200, "max_swaps": 6}
DENSE = {"name": "dense", "hidden": [8]}


@pytest.fixture(params=["auto", "keras"])
def plan_for_each_engine(request, plan_trials):
    return partial(plan_trials, engine=request.param)


def get_untimed_columns(result):
    return {name: value for name, value in result.to_record().items() if "seconds" not in name}


def test_trial_result_is_independent_of_cohort_index(plan_for_each_engine):
    grid = {"learning_rate": [1e30, 0.3, 0.01]}
    trials = plan_for_each_engine(ADDITION, DENSE, seeds=7, grid=grid, patience=2, epochs=12)
    results, (solo_result,) = train_trials(trials), train_trials(trials[-1:])
    expected_statuses = [TrialStatus.DIVERGED] * 7 + [TrialStatus.OK] * 14
    assert [result.status for result in results] == expected_statuses
    assert len({result.summary.epochs for result in results}) > 2  # so slots were reused
    assert get_untimed_columns(solo_result) == get_untimed_columns(results[-1])
    assert solo_result.model == results[-1].model


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_huge_weights_behind_a_dead_relu_count_as_diverged(plan_trials, optimizer):
    model = DENSE | {"output_activation": "relu"}
    trials = plan_trials(
        ADDITION, model, optimizer=optimizer, loss="mse", grid={"learning_rate": [0.01, 1e30]}
    )
    statuses = [result.status for result in train_trials(trials)]
    assert statuses == [TrialStatus.OK, TrialStatus.DIVERGED]


@pytest.mark.parametrize("restore_best", [True, False])
def test_early_stopping_scores_the_best_epoch(plan_for_each_engine, restore_best):
    settings = {"learning_rate": 0.3, "patience": 3, "epochs": 200, "restore_best": restore_best}
    (result,) = train_trials(plan_for_each_engine(ADDITION, DENSE, **settings))
    losses = result.curve[:, 1]
    assert len(losses) == losses.argmin() + 1 + 3
    assert result.scores["val_loss"] == pytest.approx(losses.min() if restore_best else losses[-1])


def test_trials_of_one_template_are_not_retraced(plan_trials, monkeypatch):
    grid = {"hidden": {"depths": [1], "widths": list(range(1, 31))}}
    trials = plan_trials(
        ADDITION, {"name": "dense", "grid": grid}, seeds=7, epochs=1, engine="keras"
    )
    train_trials(trials[:1])
    monkeypatch.setattr(get_compiled_model(trials[0]), "_run_forward", None)
    monkeypatch.setattr(keras.Model, "__init__", None)
    results = train_trials(trials)
    assert {result.status for result in results} == {TrialStatus.OK}
    assert {result.summary.compile_seconds for result in results} == {0}


def test_early_stopping_frees_cohort_slots(plan_trials, monkeypatch):
    settings = {"learning_rate": 0.3, "patience": 1, "epochs": 100, "engine": "keras"}
    trials = plan_trials(ADDITION, DENSE, seeds=64, **settings)
    cohort = Cohort(trials[0])
    monkeypatch.setattr(cohort, "train_epoch", Mock(wraps=cohort.train_epoch))
    epoch_counts = [result.summary.epochs for result in cohort.train(trials)]
    assert cohort.train_epoch.call_count <= sum(epoch_counts) / 16 + max(epoch_counts)


def test_dropout_is_seeded_by_the_trial_and_differs_between_steps(plan_for_each_engine):
    model = DENSE | {"dropout": 0.5}
    task = ADDITION | {"samples": 50}  # one batch an epoch; the learning rate freezes the weights
    trials = plan_for_each_engine(task, model, seeds=2, epochs=4, learning_rate=1e-20)
    (result, other_seed_result), (repeated_result,) = train_trials(trials), train_trials(trials[:1])
    np.testing.assert_array_equal(result.curve, repeated_result.curve)
    assert len(set(result.curve[:, 0])) == 4
    assert len(set(result.curve[:, 1])) == 1
    assert not np.array_equal(result.curve, other_seed_result.curve)


@pytest.mark.parametrize("length", [None, 6])
@pytest.mark.parametrize("first_layer", ["Identity", "Masking"])
def test_model_that_depends_on_padding_is_rejected(plan_trials, length, first_layer):
    def build_rnn(shapes):
        inputs, first = keras.Input((length, 2)), getattr(keras.layers, first_layer)()
        hidden_layers = keras.layers.Dense(3), keras.layers.SimpleRNN(4)
        return keras.Sequential([inputs, first, *hidden_layers, keras.layers.Dense(1)])

    (trial,) = plan_trials(CYCLE, build_rnn)
    if first_layer == "Masking":
        assert not get_compiled_model(trial).takes_mask
    else:
        assert "padding changes the model's output" in train_trials([trial])[0].reason


def test_curriculum_of_fresh_examples_generalizes_to_longer_inputs(plan_for_each_engine):
    task = {"name": "parity", "max_length": 6, "samples": 1000, "test_lengths": [30]}
    settings = {"curriculum": [2], "fresh": True, "epochs": 16, "learning_rate": 0.03}
    (result,) = train_trials(plan_for_each_engine(task, {"name": "gru", "units": 16}, **settings))
    assert result.split_scores["length=30"]["accuracy"] > 0.9


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_learning_rate_schedules_match_keras(schedule):
    training = Training(learning_rate=0.1, epochs=4, schedule=schedule, decay_share=0.5)
    rates = np.concatenate([training.compute_learning_rates(epoch, 5) for epoch in range(4)])
    schedules = keras.optimizers.schedules
    linear_decay = schedules.PolynomialDecay(0.1, 10, 0.0)
    decay = schedules.CosineDecay(0.1, 10) if schedule == "cosine" else linear_decay
    np.testing.assert_allclose(rates, [0.1] * 10 + [float(decay(step)) for step in range(10)], 1e-5)
