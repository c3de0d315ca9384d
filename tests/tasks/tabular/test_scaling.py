import numpy as np
import pytest

from archsweep.core.trial import Component
from archsweep.data.splits import Splits
from archsweep_tasks.tabular.table import Table

RNG = np.random.default_rng(0)
TOKENS = RNG.integers(1, 30, (200, 8))
IS_STEP = np.arange(8) < RNG.integers(2, 9, (200, 1))
READINGS = RNG.uniform(100, 500, (200, 8, 2)).astype("float32")


def scale_inputs(inputs, **settings):
    """Return the task of `inputs`, and its training inputs before and after scaling."""
    task = Table(data={"x": inputs, "y": np.arange(200) % 2}, target="y", **settings)
    splits = Splits(Component("table", task, {}, ""), 0, 0)
    return task, splits.train.inputs, splits.scale_examples(splits.train).inputs


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float32"])
@pytest.mark.parametrize("tokens", [TOKENS, TOKENS * IS_STEP, TOKENS[..., None]])
def test_token_ids_are_unchanged(tokens, dtype):
    task, before, after = scale_inputs(tokens.astype(dtype))
    np.testing.assert_array_equal(after, before)
    assert "token ids" in task.note()
    assert task.shapes().indices == (30 if tokens.ndim == 3 else None)
    assert abs(scale_inputs(tokens.astype(dtype), scale=True)[2].mean()) < 1e-6


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("inputs", [READINGS * IS_STEP[..., None], READINGS[..., 0] * IS_STEP])
def test_padding_stays_zero(inputs, step):
    task, before, after = scale_inputs(inputs[:, ::step])
    np.testing.assert_array_equal(after == 0, before == 0)
    assert np.mean(after[after != 0] ** 2) == pytest.approx(1)
    assert "zero padding" in task.note()


@pytest.mark.parametrize(
    "inputs",
    [
        READINGS,
        TOKENS - 15,
        np.hstack([READINGS[..., 0], TOKENS[:, :3] % 2]),
        RNG.integers(256, size=(200, 8, 8), dtype="uint8"),
        RNG.integers(256, size=(200, 64), dtype="uint8"),
        RNG.integers(256, size=(200, 4, 4, 3)),
    ],
)
def test_other_arrays_are_standardized(inputs):
    task, _, after = scale_inputs(inputs)
    assert task.dataset().inputs.shape == inputs.shape
    features = after.reshape(-1, after.shape[-1])
    np.testing.assert_allclose(features.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(features.std(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(*scale_inputs(inputs, scale=False)[1:])
