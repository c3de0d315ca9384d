"""Trains a trial in the engine, and the same model with plain `fit` as the reference."""

import numpy as np
import pytest

from archsweep.core.trial import create_rng
from archsweep.engine.keras.cohort import Cohort


@pytest.fixture(scope="session")
def train_in_engine():
    """Return a function from a trial to its (finished state, initial weights, result)."""

    def train(trial):
        cohort = Cohort(trial)
        state = cohort.create_state(trial)
        initial_weights = state.get_weights()
        while not state.is_finished:
            cohort.train_epoch([state])
        (result,) = cohort._create_results([state])
        return state, initial_weights, result

    return train


@pytest.fixture(scope="session")
def assert_fit_gives_same_weights():
    """Return a function that fits a compiled model on a state's batches, and compares weights."""

    def fit(state, initial_weights, model, encode_targets=np.asarray):
        trial, train = state.trial, state.splits.train
        batch_size = trial.training.value.batch_size
        assert trial.epochs == 1 or len(train) % batch_size == 0
        rngs = (create_rng("shuffle", trial.seed, 0, epoch) for epoch in range(trial.epochs))
        examples = train[np.concatenate([rng.permutation(len(train)) for rng in rngs])]
        model(examples.inputs[:1].astype("float32"))
        model.set_weights(initial_weights)
        inputs, targets = examples.inputs.astype("float32"), encode_targets(examples.targets)
        model.fit(inputs, targets, batch_size, shuffle=False, verbose=0)
        pairs = zip(initial_weights, model.get_weights(), strict=True)
        assert max(np.abs(initial - final).max() for initial, final in pairs) > 1e-4
        for actual, expected in zip(state.get_weights(), model.get_weights(), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=1e-4)

    return fit


@pytest.fixture(scope="session")
def create_task():
    """Return a function from a kind of target to a learnable task with 48 training examples."""
    from archsweep import Examples, Shapes, Task

    class Linear(Task):
        kind: str

        def shapes(self):
            return Shapes(self.kind, features=4, outputs=1 if self.kind == "label" else 3)

        def draw(self, rng, count):
            inputs = rng.normal(size=(count, 4)).astype("float32")
            targets = {
                "label": (inputs[:, 0] > 0).astype(int),
                "class": inputs[:, :3].argmax(axis=1),
                "bits": (inputs[:, :3] > 0).astype(int),
                "real": np.abs(inputs[:, :3]) + 0.5,
            }
            return Examples(inputs, targets[self.kind])

    return lambda kind: Linear(kind=kind, samples=96, split=(0.5, 0.25, 0.25))
