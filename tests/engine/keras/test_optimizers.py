"""Every optimizer that Keras exports, and its arguments, against `fit`."""

import keras
import numpy as np
import pytest
from keras import layers

from archsweep.core.training import Training
from archsweep.engine.keras.optimizers import create_optimizer
from archsweep.execution.worker import train_trials
from archsweep.planning.keras_names import list_keras_names

REJECTED_NAMES = {"ScheduleFreeAdamW"} if keras.backend.backend() == "tensorflow" else set()
NAMES = sorted(set(list_keras_names("optimizers").values()) - {"torch_adam", *REJECTED_NAMES})
COMMON_ARGUMENTS = [
    {"weight_decay": 0.1, "clipnorm": 0.5},
    {"clipvalue": 0.3, "use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 3},
    {"global_clipnorm": 0.5, "gradient_accumulation_steps": 2, "loss_scale_factor": 8.0},
]


def build_mlp(shapes):
    hidden, head = layers.Dense(5, "tanh"), layers.Dense(shapes.output_size)
    return keras.Sequential([keras.Input((4,)), hidden, head])


@pytest.mark.parametrize("name", NAMES)
def test_stateless_steps_match_keras(create_task, name):
    shapes = create_task("real").shapes()
    for arguments in COMMON_ARGUMENTS:
        model, rng = build_mlp(shapes), np.random.default_rng(0)
        training = Training(optimizer=name, learning_rate=0.05, optimizer_settings=arguments)
        optimizer = create_optimizer(training, model)
        reference = getattr(keras.optimizers, name)(learning_rate=0.05, **arguments)
        variables = [*model.trainable_variables, *optimizer.variables]
        values = [np.array(variable) for variable in variables]
        for _ in range(5):
            gradients = [
                keras.ops.array(rng.normal(size=w.shape), "float32") for w in model.weights
            ]
            with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
                optimizer.apply(gradients)
            values = [scope.get_current_value(variable) for variable in variables]
            reference.apply(gradients, model.trainable_variables)
        for actual, expected in zip(values, model.get_weights(), strict=False):
            np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=str(arguments))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {}) for name in NAMES if name not in ("Adam", "SGD", "RMSprop")),
        ("Adam", {"use_ema": True, "ema_momentum": 0.7, "amsgrad": True}),
        ("SGD", {"loss_scale_factor": 128.0, "gradient_accumulation_steps": 2}),
    ],
)
def test_training_matches_fit(
    plan_trials, create_task, train_in_engine, assert_fit_gives_same_weights, name, arguments
):
    training = {"optimizer": name, "optimizer_settings": arguments, "learning_rate": 0.05}
    trials = plan_trials(
        create_task("real"), build_mlp, seeds=2, epochs=2, batch_size=16, **training
    )
    train_in_engine(trials[0])  # the second seed reuses its compiled code
    state, initial_weights, _ = train_in_engine(trials[1])
    model = build_mlp(state.trial.shapes)
    optimizer = getattr(keras.optimizers, name)(learning_rate=0.05, **arguments)
    model.compile(optimizer, "mse", run_eagerly=True)
    assert_fit_gives_same_weights(state, initial_weights, model)


def create_slower_sgd(learning_rate):
    return keras.optimizers.SGD(learning_rate / 10)


def create_decaying_sgd(learning_rate):
    return keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(learning_rate, 4))


@pytest.mark.parametrize("factory", [create_slower_sgd, create_decaying_sgd])
def test_optimizer_function_decides_learning_rate(
    plan_trials, create_task, train_in_engine, assert_fit_gives_same_weights, factory
):
    training = {"optimizer": factory, "learning_rate": 0.1, "epochs": 2, "batch_size": 16}
    state, initial_weights, _ = train_in_engine(
        *plan_trials(create_task("real"), build_mlp, **training)
    )
    model = build_mlp(state.trial.shapes)
    model.compile(factory(0.1), "mse", run_eagerly=True)
    assert_fit_gives_same_weights(state, initial_weights, model)


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"optimizer_settings": {"use_ema": True}, "patience": 2}, "use_ema has no effect"),
        ({"optimizer_settings": {"momentum": 0.9}}, "momentum"),
        ({"optimizer": create_decaying_sgd, "schedule": "linear"}, "its own schedule"),
        *(({"optimizer": name}, f"{name} is not supported") for name in REJECTED_NAMES),
    ],
)
def test_setting_without_effect_is_rejected(plan_trials, create_task, training, message):
    (result,) = train_trials(plan_trials(create_task("real"), build_mlp, **training))
    assert (result.status, message in result.reason) == ("failed", True), result.reason
