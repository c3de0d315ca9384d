import keras
import numpy as np
import pytest
from keras import layers

from archsweep.engine.keras.dropout import patch_dropout_layers
from archsweep.execution.worker import train_trials

ONES = np.ones((30, 20, 64), "float32")


def build_patched_model(layer):
    model = keras.Sequential([keras.Input((None, 64)), layer])
    patch_dropout_layers(model)
    return model


def test_patched_dropout_matches_keras_in_rate_and_scale_with_independent_masks():
    model = build_patched_model(layers.Dropout(0.2, seed=0))
    first, second = (np.asarray(model(ONES, training=True)) for _ in range(2))
    unpatched = np.asarray(layers.Dropout(0.2, seed=0)(ONES, training=True))
    assert set(np.unique(first)) == set(np.unique(unpatched))
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.01)
    for other in second, unpatched, np.roll(first, 1, 0), np.roll(first, 1, 2):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02
    np.testing.assert_array_equal(model(ONES), ONES)


@pytest.mark.parametrize(
    "create_layer",
    [lambda: layers.SpatialDropout1D(0.5), lambda: layers.Dropout(0.5, (None, 1, None))],
)
def test_broadcast_mask_is_preserved(create_layer):
    outputs = np.asarray(build_patched_model(create_layer())(ONES, training=True))
    assert (outputs == outputs[:, :1]).all()
    assert (outputs == 0).any()


@pytest.mark.parametrize(
    ("name", "engine"), [("gru", "auto"), ("gru", "keras"), ("transformer", "keras")]
)
def test_sequence_models_apply_dropout_only_in_training(plan_trials, name, engine):
    task, model = {"name": "parity", "samples": 50}, {"name": name, "layers": 2, "dropout": 0.5}
    settings = {"epochs": 3, "learning_rate": 1e-20, "batch_size": 50, "engine": engine}
    (result,) = train_trials(plan_trials(task, model, **settings))
    training_losses, val_losses = result.curve.T
    assert np.diff(np.sort(training_losses)).min() > 1e-5
    assert len(set(val_losses)) == 1
