import copy
import datetime
import hashlib
import threading
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archsweep.utils.file_recording import record_files
from archsweep.utils.fingerprint import compute_digest
from archsweep.utils.state_digest import compute_state_digest

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab\0") | st.binary() | st.dates(),
    lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(st.text("ab"), items),
    max_leaves=6,
)


def test_digest_of_plain_settings_is_fixed():
    settings = {"hidden": (4, 8), "rate": 0.5, "path": Path("a/b.csv"), "name": None}
    text = "[[('hidden', [4, 8]), ('rate', 0.5), ('path', 'b.csv'), ('name', None)]]"
    assert compute_digest(settings) == hashlib.sha256(text.encode()).hexdigest()[:16]


@given(VALUES, VALUES)
def test_digests_are_equal_if_and_only_if_values_are(first, second):
    is_equal = compute_state_digest(first) == compute_state_digest(second)
    assert is_equal == (repr(first) == repr(second))
    assert compute_state_digest(first, first) == compute_state_digest(first, copy.deepcopy(first))


def create_cycle(value):
    (items := [value]).append(items)
    return items


@pytest.mark.parametrize(
    "create",
    [
        create_cycle,
        np.random.default_rng,
        lambda n: np.array([n, "text"], dtype=object),
        lambda n: np.ma.masked_equal([1, 2], n),
        lambda n: np.zeros(2, f"int{16 * n}"),
        lambda n: pd.DataFrame({"a": pd.Categorical([n]), "b": "text"}),
        lambda n: datetime.timedelta(n),
        lambda n: {frozenset({n, "a"}), ("b", n)},
        lambda n: keras.losses.Huber(delta=n),
        lambda n: keras.metrics.TopKCategoricalAccuracy(n),
        lambda n: keras.initializers.Constant(n),
        lambda n: type("Options", (), {"value": property(lambda _: n)}),
    ],
)
def test_digest_follows_state(create):
    first, repeated, second = (compute_state_digest(create(n)) for n in (1, 1, 2))
    assert first == repeated != second


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("if x: f()\n g()", "if x: f(); g()"),
        ("try: f(); g()\n except: pass", "f()\n try: g()\n except: pass"),
        ("return x - y", "return y - x"),
        ("return globals()['A']", "return globals()['B']"),
    ],
)
def test_control_flow_and_operands_are_hashed(first, second):
    digests = set()
    for body in first, second:
        exec(f"def function(x, y):\n {body}", scope := {"__name__": "__main__"})
        digests.add(compute_state_digest(scope["function"]))
    assert len(digests) == 2


def test_unhashable_value_gets_random_digest():
    lock = threading.Lock()
    assert compute_state_digest(lock) != compute_state_digest(lock)


def test_only_input_files_are_recorded(tmp_path):
    for name in "input", "deleted":
        (tmp_path / name).write_text("1")
    with record_files() as files:
        (tmp_path / "written").write_text("1")
        for path in *tmp_path.iterdir(), Path(np.__file__):
            path.read_bytes()
        (tmp_path / "deleted").unlink()
    assert files == {tmp_path / "input": hashlib.sha256(b"1").hexdigest()}
