"""From equal initial weights and batches, the native engine must match plain Keras."""

import keras
import numpy as np
import pytest
from keras import ops

from archsweep import Examples, Shapes, Task
from archsweep.core.trial import create_rng
from archsweep.engine.keras.optimizers import TorchAdam
from archsweep.engine.native.data_loader import NativeDataLoader
from archsweep.engine.native.trial_state import NativeTrialState

SMALL = {"samples": 100}  # 70 or 80 training rows, so the last batch is partial
CYCLE = {"name": "cycle", "max_swaps": 6, **SMALL}
ADDITION = {"name": "addition", "bits": 9, **SMALL}
MULTIPLICATION = {"name": "multiplication", "bits": 3, **SMALL}
REVERSE = {"name": "reverse_string", "max_length": 4, **SMALL}
MANY_CLASSES = {"name": "z60", "max_length": 3, **SMALL}


class Regression(Task):
    samples: int = 100

    def shapes(self):
        return Shapes("real", 3, 4, outputs=2)

    def draw(self, rng, count):
        inputs = rng.normal(size=(count, 4, 3))
        return Examples(inputs, inputs.sum(axis=1)[:, :2])


def define_dense(*hidden, **settings):
    return {"name": "dense", "hidden": list(hidden), **settings}


def define_recurrent(name, units, **settings):
    return {"name": name, "layers": 2, "units": units, "dropout": 0, **settings}


def create_keras_batch(trial, model, examples, positive_weight):
    """Return inputs, targets, and weights with which Keras averages over scored targets only."""
    inputs = examples.inputs.astype("float32")
    if len(model.inputs) == 2:
        inputs = [inputs, examples.step_mask]
    targets = examples.targets.astype("float32").reshape(len(examples), -1)
    mask = np.ones(targets.shape) if examples.target_mask is None else examples.target_mask
    weights = mask / mask.mean()
    if trial.shapes.kind == "label":
        weights = np.where(targets, positive_weight, 1)
    return inputs, targets[..., None], weights.astype("float32")


def compile_reference_model(trial, initial_weights):
    training, shapes = trial.training.value, trial.shapes
    base_model = trial.model.value.build(shapes)
    base_model.set_weights(initial_weights)
    # Multiplying drops the Keras mask, which would scale the loss. JAX's reshape may keep it.
    outputs = keras.layers.Reshape((-1, shapes.class_count or 1))(base_model.output * 1.0)
    if shapes.is_categorical:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    elif training.loss or shapes.is_real:
        loss = keras.losses.MeanSquaredError()
        if not shapes.is_real and not trial.model.value.own_activation():
            outputs = ops.sigmoid(outputs)
    else:
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
    optimizer_class = getattr(keras.optimizers, training.optimizer, TorchAdam)
    decay = {"weight_decay": training.weight_decay} if training.weight_decay else {}
    settings = {"global_clipnorm": training.clip_norm, **decay, **training.optimizer_settings}
    optimizer = optimizer_class(learning_rate=training.learning_rate, **settings)
    model = keras.Model(base_model.input, outputs)
    model.compile(optimizer, loss, jit_compile=False)
    return model


CASES = {
    "gru": (CYCLE, define_recurrent("gru", 20), {"optimizer": "torch_adam"}),
    "gru-two-targets-per-step": (MULTIPLICATION, define_recurrent("gru", 7, embedding=0), {}),
    "gru-classes": (MANY_CLASSES, define_recurrent("gru", 33, layers=1), {"batch_size": 500}),
    "lstm-masked-symbols": (
        REVERSE,
        define_recurrent("lstm", 32, init="keras"),
        {"clip_norm": 0.1},
    ),
    "rnn-regression": ({"name": Regression}, define_recurrent("rnn", 100), {"optimizer": "AdamW"}),
    "published": (ADDITION, define_dense(7, 130, 20, output_activation="relu"), {"loss": "mse"}),
    "squared-probabilities": (ADDITION, define_dense(9, activation="tanh"), {"loss": "mse"}),
    "no-hidden-layer": (CYCLE, define_dense(), {"weight_decay": 0.5}),
    "dense-masked-symbols": (REVERSE, define_dense(17, activation="sigmoid"), {}),
    "dense-classes": (MANY_CLASSES, define_dense(8, activation="gelu"), {"batch_size": 7}),
    "dense-regression": ({"name": Regression}, define_dense(8, 8, activation="silu"), {}),
    "optimizer-settings": (
        ADDITION,
        define_dense(16, activation="elu"),
        {"optimizer_settings": {"beta_1": 0, "beta_2": 0.9, "epsilon": 1e-3}},
    ),
}


@pytest.mark.parametrize(("task", "model", "training"), CASES.values(), ids=CASES)
def test_weights_losses_and_predictions_match_keras(plan_trials, task, model, training):
    (trial,) = plan_trials(task, model, learning_rate=0.003, **training)
    loader = NativeDataLoader(trial)
    state, train = NativeTrialState(trial, loader), loader.splits.train
    initial_weights = state.get_weights()
    reference = compile_reference_model(trial, initial_weights)
    batch_size = trial.training.value.batch_size
    for epoch in range(2):
        state.train_epoch(loader.make_training_batches(trial, epoch))
        examples = train[create_rng("shuffle", 0, 0, epoch).permutation(len(train))]
        expected_loss = 0
        for start in range(0, len(examples), batch_size):
            batch = examples[start : start + batch_size]
            keras_batch = create_keras_batch(trial, reference, batch, loader.positive_weight)
            reference.reset_metrics()  # Keras 3.14 would return the running mean of all batches
            expected_loss += reference.train_on_batch(*keras_batch) * len(batch) / len(examples)
        assert state.curve[-1][0] == pytest.approx(expected_loss, rel=1e-4)

    expected_weights = reference.get_weights()
    pairs = zip(initial_weights, expected_weights, strict=True)
    assert max(np.abs(initial - final).max() for initial, final in pairs) > 1e-3
    for actual, expected in zip(state.get_weights(), expected_weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=0)

    val = loader.splits.by_name["val"]
    inputs, targets, weights = create_keras_batch(trial, reference, val, loader.positive_weight)
    reference.reset_metrics()
    expected_loss = reference.test_on_batch(inputs, targets, weights)
    assert state.curve[-1][1] == pytest.approx(expected_loss, rel=1e-4)
    expected = reference(inputs)
    if getattr(reference.loss, "_fn_kwargs", {}).get("from_logits"):
        expected = ops.sigmoid(expected) if expected.shape[-1] == 1 else ops.softmax(expected)
    predictions = loader.get_layout("val").gather_predictions(loader.get_evaluation_batches("val"))
    actual, is_scored = predictions.reshape(expected.shape), weights > 0
    np.testing.assert_allclose(actual[is_scored], np.asarray(expected)[is_scored], atol=1e-4)
