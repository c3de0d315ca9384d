import json
import math
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from archsweep import InputError
from archsweep_tasks.formal_languages.binary_addition import BinaryAddition
from archsweep_tasks.formal_languages.binary_multiplication import BinaryMultiplication
from archsweep_tasks.formal_languages.bucket_sort import BucketSort
from archsweep_tasks.formal_languages.cycle_navigation import CycleNavigation
from archsweep_tasks.formal_languages.duplicate_string import DuplicateString
from archsweep_tasks.formal_languages.even_pairs import EvenPairs
from archsweep_tasks.formal_languages.missing_duplicate import MissingDuplicate
from archsweep_tasks.formal_languages.modular_arithmetic import ModularArithmetic
from archsweep_tasks.formal_languages.modular_arithmetic_brackets import ModularArithmeticBrackets
from archsweep_tasks.formal_languages.odds_first import OddsFirst
from archsweep_tasks.formal_languages.parity import Parity
from archsweep_tasks.formal_languages.reverse_string import ReverseString
from archsweep_tasks.formal_languages.solve_equation import SolveEquation
from archsweep_tasks.formal_languages.square_root import SquareRoot
from archsweep_tasks.formal_languages.stack_manipulation import StackManipulation
from archsweep_tasks.formal_languages.transduction import TransductionTask


def solve_equation(equation):
    left, right = equation.split("=")
    (solution,) = (x for x in range(5) if eval(left, {"x": x}) % 5 == int(right))
    return solution


def find_masked_bit(string):
    half_length = len(string) // 2
    candidates = {bit: string.replace("?", str(bit)) for bit in (0, 1)}
    (solution,) = (bit for bit, text in candidates.items() if text == text[:half_length] * 2)
    return solution


def apply_stack_actions(stack, actions):
    for action in actions:
        stack = stack[1:] if action == "pop" else action[-1] + stack
    return stack


SOLVERS = {
    Parity: lambda string: string.count("1") % 2,
    EvenPairs: lambda string: 1 - sum(left != right for left, right in pairwise(string)) % 2,
    CycleNavigation: lambda steps: (steps.count("+") - steps.count("-")) % 5,
    ModularArithmetic: lambda expression: eval(expression) % 5,
    ModularArithmeticBrackets: lambda expression: eval(expression) % 5,
    SolveEquation: solve_equation,
    ReverseString: lambda string: string[::-1],
    StackManipulation: apply_stack_actions,
    DuplicateString: lambda string: string * 2,
    MissingDuplicate: find_masked_bit,
    OddsFirst: lambda string: string[::2] + string[1::2],
    BucketSort: lambda string: "".join(sorted(string)),
    SquareRoot: lambda number: math.isqrt(number),
    BinaryAddition: lambda a, b: a + b,
    BinaryMultiplication: lambda a, b: a * b,
}
TRANSDUCTION_TASKS = [
    task_class for task_class in SOLVERS if issubclass(task_class, TransductionTask)
]


@pytest.mark.parametrize("task_class", SOLVERS)
@settings(derandomize=True, deadline=None, max_examples=8)
@given(min_length=st.integers(1, 30), length_range=st.integers(0, 40), seed=st.integers(0, 99))
@example(min_length=1, length_range=0, seed=0)
@example(min_length=1, length_range=5, seed=0)
@example(min_length=500, length_range=0, seed=0)
def test_targets_match_solver(assert_matches_solver, task_class, min_length, length_range, seed):
    max_length = min_length + length_range
    assert_matches_solver(task_class, SOLVERS[task_class], min_length, max_length, seed)


@pytest.mark.parametrize("task_class", SOLVERS)
def test_dataset_covers_all_lengths_and_classes(assert_covers_lengths_and_classes, task_class):
    valid_lengths = {
        ModularArithmetic: range(1, 41, 2),
        MissingDuplicate: range(2, 41, 2),
        SolveEquation: range(3, 41),
        BinaryAddition: range(3, 41),
        BinaryMultiplication: range(3, 41),
    }
    assert_covers_lengths_and_classes(task_class, valid_lengths.get(task_class, range(1, 41)))


@pytest.mark.parametrize("task_class", TRANSDUCTION_TASKS)
def test_blank_count_depends_only_on_input_length(task_class):
    dataset = task_class(samples=500).dataset()
    length_pairs = set(zip(dataset.fields["length"], dataset.lengths, strict=True))
    assert len(length_pairs) == len(set(dataset.fields["length"]))


@pytest.mark.parametrize("task_class", TRANSDUCTION_TASKS)
def test_targets_are_scored_on_blanks_up_to_end_token(task_class):
    dataset = task_class(samples=500).dataset()
    is_blank = dataset.inputs[..., -1] == 1
    if task_class.end_token is None:
        assert np.array_equal(dataset.target_mask, is_blank)
        return
    assert is_blank[dataset.target_mask].all()
    for targets, mask in zip(dataset.targets, dataset.target_mask, strict=True):
        assert np.flatnonzero(targets[mask] == task_class.end_token).tolist() == [mask.sum() - 1]


@pytest.mark.parametrize(
    ("task_class", "record", "message"),
    [
        (ModularArithmetic, {"expression": "12+3"}, "one operator"),
        (ModularArithmeticBrackets, {"expression": "1)+(2"}, "brackets do not match"),
        (ModularArithmeticBrackets, {"expression": "(1+)"}, "an expression such as"),
        (SolveEquation, {"equation": "x+x=1"}, "one x"),
        (MissingDuplicate, {"string": "0?0"}, "even number"),
        (MissingDuplicate, {"string": "0?11"}, "halves"),
        (StackManipulation, {"stack": "1", "actions": ["peek"]}, r"actions\[0\]"),
        (SquareRoot, {"number": -4}, "number"),
    ],
)
def test_encode_rejects_invalid_record(task_class, record, message):
    with pytest.raises(InputError, match=message):
        task_class().encode(record)


def test_documented_examples_match_solver():
    documentation = (Path(__file__).parents[3] / "docs/tasks.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| `(\w+)` \| `(\{.*\})` \| `(.*)` \|", documentation)
    task_classes = {task_class.__module__.split(".")[-1]: task_class for task_class in SOLVERS}
    assert len(rows) == 15
    for name, record_json, target_json in rows:
        task_class, record = task_classes[name], json.loads(record_json)
        task_class().encode(record)
        assert SOLVERS[task_class](**record) == json.loads(target_json)
