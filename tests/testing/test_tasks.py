from dataclasses import replace

import numpy as np
import pytest

from archsweep import Examples, Shapes, Task
from archsweep.testing import check_task
from archsweep_tasks.formal_languages.parity import Parity


def test_task_requires_only_shapes_and_draw():
    class Sum(Task):
        def shapes(self):
            return Shapes("real", features=3)

        def draw(self, rng, count):
            inputs = rng.random((count, 3))
            return Examples(inputs, inputs.sum(axis=1, keepdims=True))

    check_task(Sum())


def assert_rejected(message, **methods):
    """Assert that a subclass of Parity that overrides `methods` fails with `message`."""
    task_class = type("InvalidTask", (Parity,), {"__module__": __name__, **methods})
    with pytest.raises(AssertionError, match=message):
        check_task(task_class(samples=100))


@pytest.mark.parametrize(
    ("attribute", "corrupt", "message"),
    [
        ("inputs", lambda batch: batch.inputs[:, 1:], "inputs: expected the shape"),
        ("inputs", lambda batch: batch.inputs + 1, "zero past their lengths"),
        ("inputs", lambda batch: batch.inputs * np.nan, "NaN"),
        ("targets", lambda batch: batch.targets + 1, r"integers in 0\.\.1"),
        ("targets", lambda batch: batch.targets[:, None], "targets of kind class"),
        ("target_mask", lambda batch: batch.targets, "booleans"),
        ("targets", lambda batch: np.random.default_rng().permutation(batch.targets), "randomness"),
    ],
)
def test_invalid_examples_are_rejected_with_cause(attribute, corrupt, message):
    def draw(self, rng, count):
        examples = Parity.draw(self, rng, count)
        return replace(examples, **{attribute: corrupt(examples)})

    assert_rejected(message, draw=draw)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        (
            "draw",
            lambda self, rng, count: Parity.draw(self, np.random.default_rng(0), count),
            "any `rng",
        ),
        ("baselines", lambda self, batch: {"rule": batch.targets[1:]}, "the baseline 'rule'"),
        (
            "describe",
            lambda self, example: {"answer": example.targets[0]},
            "describe.. must return plain JSON",
        ),
        (
            "encode",
            lambda self, record: Parity.encode(self, record)[::-1],
            "encode.. does not return",
        ),
        (
            "describe",
            lambda self, example: Parity.describe(self, example) | {"answer": 7},
            "decode.. converts",
        ),
        ("sized", lambda self, *_: Parity(), "same class"),
    ],
)
def test_invalid_method_is_rejected_with_cause(name, method, message):
    assert_rejected(message, **{name: method})
