import re
from operator import add, mul

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from archsweep import InputError
from archsweep_tasks.arithmetic.addition import Addition
from archsweep_tasks.arithmetic.multiplication import Multiplication

parametrize_tasks = pytest.mark.parametrize(
    ("task_class", "operator"), [(Addition, add), (Multiplication, mul)]
)


def parse_bits(bits):
    return sum(int(bit) << index for index, bit in enumerate(bits))


def measure_longest_carry_chain(record):
    propagate_bits = f"{record['a'] ^ record['b']:b}"
    return max(map(len, re.findall("1+", propagate_bits)))


@parametrize_tasks
@settings(derandomize=True, deadline=None, max_examples=20)
@given(bits=st.integers(2, 200), seed=st.integers(0, 99))
@example(bits=33, seed=0)
@example(bits=64, seed=0)
@example(bits=65, seed=0)
@example(bits=1000, seed=0)
def test_targets_match_python_integers(draw_records, task_class, operator, bits, seed):
    examples, records = draw_records(task_class(bits=bits), 10, seed)
    for inputs, target, record in zip(examples.inputs, examples.targets, records, strict=True):
        left, right = map(parse_bits, inputs.T)
        assert max(left, right) < 2 ** (bits - 1)
        assert parse_bits(target) == operator(left, right)
        assert record == {"a": left, "b": right, "result": operator(left, right)}


@pytest.mark.parametrize(("task_class", "mse"), [(Addition, 0.250), (Multiplication, 0.218)])
def test_default_dataset_matches_published_statistics(task_class, mse):
    dataset = task_class().dataset()
    assert dataset.inputs.shape == (10_000, 12, 2)
    assert dataset.targets.var(axis=0).mean() == pytest.approx(mse, abs=0.002)


@parametrize_tasks
@settings(derandomize=True, deadline=None, max_examples=30)
@given(left=st.integers(0, 2**300), right=st.integers(0, 2**20))
def test_encoded_input_is_long_enough_for_result(task_class, operator, left, right):
    inputs = task_class().encode({"a": left, "b": right})
    assert list(map(parse_bits, inputs.T)) == [left, right]
    assert len(inputs) >= 12
    assert operator(left, right).bit_length() <= len(inputs) * task_class.targets_per_step


@pytest.mark.parametrize("record", [{"a": 1}, {"a": 1, "b": -1}, {"a": 1, "b": 0.5}])
def test_encode_rejects_invalid_operand(record):
    with pytest.raises(InputError, match=r"^b: |no 'b'"):
        Addition().encode(record)


@pytest.mark.parametrize("fraction", [0, 0.5, 1])
def test_carry_chains_sets_fraction_of_long_chains(draw_records, fraction):
    _, records = draw_records(Addition(bits=1000, carry_chains=fraction), 400)
    assert all(record["a"] + record["b"] == record["result"] for record in records)
    long_chain_count = sum(measure_longest_carry_chain(record) > 30 for record in records)
    assert long_chain_count / 400 == pytest.approx(fraction, abs=0.08)
    if fraction:
        results = {record["result"] for record in records}
        assert 2**999 in results  # a carry propagates through every bit
        assert 2**999 - 2 in results  # the same run without a carry


def test_addition_baseline_is_xor(draw_records):
    examples, records = draw_records(Addition())
    (predictions,) = Addition().baselines(examples).values()
    assert list(map(parse_bits, predictions)) == [record["a"] ^ record["b"] for record in records]


def test_multiplication_baseline_predicts_lowest_bit_and_magnitude(draw_records):
    examples, records = draw_records(Multiplication(bits=5), 100)
    (predictions,) = Multiplication().baselines(examples).values()
    for predicted, record in zip(map(parse_bits, predictions), records, strict=True):
        product = record["result"]
        assert predicted & -predicted == product & -product
        assert predicted <= product <= 4 * predicted
