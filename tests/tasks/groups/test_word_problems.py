import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sympy.combinatorics import Permutation
from sympy.combinatorics.named_groups import AlternatingGroup, SymmetricGroup

from archsweep import InputError
from archsweep.testing import check_task
from archsweep_tasks.groups.a5 import A5
from archsweep_tasks.groups.s5 import S5
from archsweep_tasks.groups.z60 import Z60


def make_solver(group):
    elements = sorted(group.elements, key=lambda element: element.array_form)

    def multiply_word(word):
        product = math.prod((elements[index] for index in word), start=Permutation(4))
        return elements.index(product)

    return multiply_word


SOLVERS = {
    Z60: lambda word: sum(word) % 60,
    A5: make_solver(AlternatingGroup(5)),
    S5: make_solver(SymmetricGroup(5)),
}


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
    assert_covers_lengths_and_classes(task_class, range(1, 41))


@pytest.mark.parametrize("task_class", SOLVERS)
def test_running_targets_are_prefix_products(draw_records, task_class):
    examples, records = draw_records(task_class(max_length=8))
    for targets, mask, record in zip(examples.targets, examples.target_mask, records, strict=True):
        prefixes = [record["word"][: step + 1] for step in range(len(record["word"]))]
        assert targets[mask].tolist() == list(map(SOLVERS[task_class], prefixes))
    _, final_product_records = draw_records(task_class(max_length=8, running=False))
    assert final_product_records == records
    check_task(task_class(running=False, samples=10))


def test_encode_rejects_element_out_of_range():
    with pytest.raises(InputError, match=r"word\[1\].* 59"):
        A5().encode({"word": [0, 60]})
