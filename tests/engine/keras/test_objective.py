"""Every loss that Keras exports, and a model's own loss, against plain Keras."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from archsweep import InputError
from archsweep.core.training import Training
from archsweep.engine.keras.objective import Objective
from archsweep.engine.keras.outputs import OutputType
from archsweep.execution.worker import train_trials
from archsweep.planning.keras_compatibility import check_keras_names
from archsweep.planning.keras_names import list_keras_names

ACTIVATIONS = {"label": "sigmoid", "bits": "sigmoid", "class": "softmax", "real": "linear"}
UNSUPPORTED_LOSSES = {"ctc", "circle", "dice", "tversky", "categorical_generalized_cross_entropy"}


@pytest.mark.parametrize("name", sorted(set(list_keras_names("losses").values())))
def test_loss_matches_keras_or_is_rejected_by_name(create_task, name):
    accepted_kinds, errors = [], []
    for kind, activation in ACTIVATIONS.items():
        task, training, rng = create_task(kind), Training(loss=name), np.random.default_rng(0)
        shapes, targets = task.shapes(), task.draw(rng, 8).targets.reshape(8, -1)
        try:
            check_keras_names(training, shapes)
        except InputError as error:
            errors.append(str(error))
            continue
        accepted_kinds.append(kind)
        outputs = ops.array(rng.uniform(0.2, 2, (8, shapes.outputs)), "float32")
        output_type = OutputType.PREDICTIONS if kind == "real" else OutputType.LOGITS
        objective = Objective(keras.Sequential(), shapes, output_type, training)
        weights = np.full((8, 1), 1 / (24 if kind == "bits" else 8), "float32")
        actual = objective.compute_loss(None, outputs, targets, weights, training=True)

        y_true = targets.astype("float32")
        if kind == "class" and "sparse" not in name:
            y_true = np.eye(3, dtype="float32")[targets[:, 0]]
        loss = getattr(keras.losses, name)
        loss = loss() if isinstance(loss, type) else loss
        expected = ops.mean(loss(y_true, keras.activations.get(activation)(outputs)))
        assert float(actual) == pytest.approx(float(expected), rel=1e-4), kind
        assert float(actual) != 0
    assert all(name.lower().replace("_", "") in e.lower().replace("_", "") for e in errors)
    assert bool(accepted_kinds) == (name.lower() not in UNSUPPORTED_LOSSES)


class ShiftedLoss(keras.Model):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return ops.mean(ops.square(y_pred - y - 5)) + ops.mean(x) * ops.mean(y_pred)


class PenalizedLoss(keras.Model):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return super().compute_loss(x, y, y_pred, sample_weight) + ops.mean(y_pred**2)


def create_model(shapes, model_class=keras.Model, activation=None):
    inputs = keras.Input((4,))
    hidden = layers.Dense(5, "tanh", kernel_regularizer="l2")(inputs)
    return model_class(inputs, layers.Dense(shapes.output_size, activation)(hidden))


def create_builder(model_class=keras.Model, **compile_arguments):
    def build(shapes):
        model = create_model(shapes, model_class)
        if compile_arguments:
            arguments = dict(compile_arguments)
            if callable(arguments.get("optimizer")):
                arguments["optimizer"] = arguments["optimizer"]()
            model.compile(**arguments)
        return model

    return build


def create_sgd():
    return keras.optimizers.SGD(0.1, momentum=0.5)


SPARSE_FROM_LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
SUMMED_ERROR = keras.losses.MeanAbsoluteError(reduction="sum")


@pytest.mark.parametrize(
    ("kind", "model_class", "arguments", "reference_loss"),
    [
        ("real", keras.Model, {"optimizer": create_sgd, "loss": SUMMED_ERROR}, SUMMED_ERROR),
        ("real", ShiftedLoss, {}, None),
        ("class", PenalizedLoss, {}, SPARSE_FROM_LOGITS),
        (
            "class",
            keras.Model,
            {"loss": SPARSE_FROM_LOGITS, "metrics": ["acc"]},
            SPARSE_FROM_LOGITS,
        ),
        ("bits", keras.Model, {"loss": "mse"}, "mse"),
    ],
)
def test_model_loss_and_optimizer_are_used_as_in_fit(
    plan_trials,
    create_task,
    train_in_engine,
    assert_fit_gives_same_weights,
    kind,
    model_class,
    arguments,
    reference_loss,
):
    builder = create_builder(model_class, **arguments)
    (trial,) = plan_trials(create_task(kind), builder, epochs=2, batch_size=24)
    state, initial_weights, result = train_in_engine(trial)
    model = create_model(trial.shapes, model_class)
    optimizer = arguments.get("optimizer", keras.optimizers.Adam)()
    model.compile(optimizer, reference_loss, run_eagerly=True)
    assert_fit_gives_same_weights(state, initial_weights, model)
    test = state.splits.by_name["test"]
    targets = test.targets.astype("int32" if kind == "class" else "float32")
    expected_loss = model.evaluate(test.inputs, targets, len(test), verbose=0)
    assert result.scores["loss"] == pytest.approx(expected_loss, rel=1e-4)
    predictions = model(test.inputs)  # a linear head under MSE predicts the bits themselves
    if kind == "class":
        predictions, targets = ops.softmax(predictions), np.eye(3)[targets]
    assert result.scores["mse"] == pytest.approx(np.mean((np.array(predictions) - targets) ** 2))


def test_saturated_sigmoid_head_has_the_gradient_of_fit(
    plan_trials, create_task, train_in_engine, assert_fit_gives_same_weights
):
    def build(shapes):
        model = create_model(shapes, activation="sigmoid")
        model.layers[-1].bias.assign(np.full(3, 40.0))
        return model

    training = {"optimizer": "sgd", "learning_rate": 0.1, "epochs": 1, "batch_size": 24}
    state, initial_weights, _ = train_in_engine(
        *plan_trials(create_task("bits"), build, **training)
    )
    model = build(state.trial.shapes)
    model.compile(keras.optimizers.SGD(0.1), "binary_crossentropy")
    assert_fit_gives_same_weights(state, initial_weights, model)


@pytest.mark.parametrize(
    ("builder", "training", "message"),
    [
        (create_builder(loss="mae"), {"loss": "mse"}, "both to compile and as training.loss"),
        (create_builder(optimizer=create_sgd), {"learning_rate": 0.5}, "training.learning_rate"),
        (create_builder(optimizer="sgd"), {"optimizer": "adam"}, "training.optimizer conflicts"),
        (create_builder(metrics=["log_cosh"]), {}, "'log_cosh' is given to compile"),
        (create_builder(ShiftedLoss), {"loss": "mae"}, "does not call super().compute_loss"),
        (create_builder(), {"loss": SUMMED_ERROR}, "reduction='sum'"),
        (create_builder(), {"loss": lambda y, p: ops.mean(y - p)}, "one value for each"),
    ],
)
def test_conflict_is_rejected_by_name(plan_trials, create_task, builder, training, message):
    (result,) = train_trials(plan_trials(create_task("real"), builder, **training))
    assert (result.status, message in result.reason) == ("failed", True), result.reason


def test_loss_that_ignores_sample_weight_gets_no_class_weight(plan_trials, create_task):
    task, builder = create_task("label"), create_builder(ShiftedLoss)
    (result,) = train_trials(plan_trials(task, builder, positive_weight=3))
    assert "ignores sample_weight, which carries positive_weight" in result.reason
    (result,) = train_trials(plan_trials(task, builder, epochs=1, batch_size=48))
    assert result.scores["odds_correction"] == 1
