import numpy as np
import pytest

from archsweep.engine.keras.trainer import KerasEngine
from archsweep.engine.native.trainer import NativeEngine
from archsweep.engine.selection import load_engine

CYCLE = {"name": "cycle", "samples": 100, "max_swaps": 6}  # 3 batches an epoch; the last is partial
GRU = {"name": "gru", "layers": 2, "units": 8, "dropout": 0}
LEARNING_RATES = np.geomspace(1e-4, 0.05, 11)  # they end within the fourth epoch


@pytest.mark.parametrize(
    ("task", "model", "training"),
    [
        ({"name": "addition", "bits": 4, "samples": 100}, {"name": "dense", "hidden": [8]}, {}),
        (CYCLE, GRU, {}),
        (CYCLE, GRU, {"fresh": True, "curriculum": [2]}),
    ],
    ids=["dense", "gru", "gru-curriculum"],
)
def test_both_engines_compute_equal_step_losses(plan_trials, task, model, training):
    losses = []
    for name, engine_class in ("auto", NativeEngine), ("keras", KerasEngine):
        (trial,) = plan_trials(task, model, engine=name, **training)
        engine = load_engine(trial)
        assert isinstance(engine, engine_class)
        losses.append(engine.compute_step_losses(trial, LEARNING_RATES))
    native_losses, keras_losses = losses
    assert native_losses.shape == LEARNING_RATES.shape
    np.testing.assert_allclose(native_losses, keras_losses, rtol=1e-4)
