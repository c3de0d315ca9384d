"""Random small models: weights, scores and exported predictions equal those of plain Keras."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from sklearn import metrics

# The operation after the last Dense layer.
HEADS = {
    "logits": lambda x: x,
    "activation": lambda x: ops.softmax(x) if x.shape[-1] > 1 else ops.sigmoid(x),
    "logarithm": lambda x: ops.log_softmax(x) if x.shape[-1] > 1 else ops.log_sigmoid(x),
}


@keras.saving.register_keras_serializable("tests")
class Head(layers.Layer):
    def __init__(self, head, **kwargs):
        super().__init__(**kwargs)
        self.head = head

    def call(self, x):
        return HEADS[self.head](x)

    def get_config(self):
        return super().get_config() | {"head": self.head}


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, structure_seed, units, head, **kwargs):
        super().__init__(**kwargs)
        self.arguments = {"structure_seed": structure_seed, "units": units, "head": head}
        self.last, self.head = layers.Dense(units), Head(head)
        self.hidden = create_hidden_layers(structure_seed)

    def call(self, x, training=False):
        for layer in self.hidden:
            x = layer(x, training=training)
        return self.head(self.last(x))

    def get_config(self):
        return super().get_config() | dict(self.arguments)


def create_hidden_layers(structure_seed):
    rng, hidden = np.random.default_rng(structure_seed), []
    for _ in range(rng.integers(1, 3)):
        activation, regularizer = rng.choice(["tanh", "gelu", "elu"]), rng.choice([None, "l2"])
        hidden.append(layers.Dense(4, str(activation), kernel_regularizer=regularizer))
        options = layers.BatchNormalization, layers.LayerNormalization, layers.Identity
        hidden.append(options[rng.integers(3)]())
    return hidden


def build_random_model(shapes, structure_seed, style, head):
    if style == "subclassed":
        return Subclassed(structure_seed, shapes.outputs, head)
    hidden, last = create_hidden_layers(structure_seed), layers.Dense(shapes.outputs)
    if style == "sequential":
        return keras.Sequential([*hidden, last, Head(head)])
    x = inputs = keras.Input((4,))
    for layer in hidden:
        x = layer(x)
    return keras.Model(inputs, HEADS[head](last(x + inputs)))


@pytest.mark.parametrize("seed", range(9))
def test_random_model_matches_plain_keras(
    plan_trials, create_task, train_in_engine, assert_fit_gives_same_weights, tmp_path, seed
):
    style, head = ("functional", "sequential", "subclassed")[seed % 3], list(HEADS)[seed // 3]
    kind = str(np.random.default_rng(seed).choice(["label", "class"]))
    training = {"optimizer": "sgd", "learning_rate": 0.1, "epochs": 2, "batch_size": 16}
    training |= {"positive_weight": 1} if kind == "label" else {}
    settings = {"structure_seed": seed, "style": style, "head": head}
    (trial,) = plan_trials(create_task(kind), {"name": build_random_model, **settings}, **training)
    state, initial_weights, result = train_in_engine(trial)

    reference = build_random_model(trial.shapes, seed, style, "logits")
    loss_class = keras.losses.SparseCategoricalCrossentropy
    loss = (keras.losses.BinaryCrossentropy if kind == "label" else loss_class)(from_logits=True)
    reference.compile(keras.optimizers.SGD(0.1), loss, run_eagerly=True)
    assert_fit_gives_same_weights(state, initial_weights, reference)

    test = state.splits.by_name["test"]
    expected = np.array(HEADS["activation"](reference(test.inputs)))
    predicted = (
        expected[:, 0] >= result.scores["threshold"] if kind == "label" else expected.argmax(1)
    )
    assert result.scores["accuracy"] == pytest.approx(
        metrics.accuracy_score(test.targets, predicted)
    )
    expected_loss = metrics.log_loss(test.targets, expected)
    assert result.scores["loss"] == pytest.approx(expected_loss, rel=1e-4)
    (tmp_path / "model.keras").write_bytes(result.model)
    exported = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(exported(test.inputs), expected, atol=1e-5)
