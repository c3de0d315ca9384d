from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from archsweep import InputError
from archsweep.testing import check_task
from archsweep_tasks.permutations.cycle import Cycle
from archsweep_tasks.permutations.cycle_count import CycleCount
from archsweep_tasks.permutations.cycle_permutation import CyclePermutation
from archsweep_tasks.permutations.cycle_type import CycleType


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(2, 30), st.integers(1, 40), st.booleans(), st.integers(0, 99))
def test_targets_match_sympy(draw_records, compose_swaps, max_n, max_swaps, show_n, seed):
    records_by_task = []
    for task_class in (Cycle, CycleCount, CycleType, CyclePermutation):
        task = task_class(max_n=max_n, max_swaps=max_swaps, show_n=show_n)
        records_by_task.append(draw_records(task, 8, seed)[1])
    for records in zip(*records_by_task, strict=True):
        # With one seed, all the tasks draw the same swaps.
        record = records[0] | records[1] | records[2] | records[3]
        assert all(1 <= first < second <= record["n"] for first, second in record["swaps"])
        expected = compose_swaps(record["swaps"], record["n"])
        assert record["label"] == (expected.cycles == 1)
        assert record["cycles"] == (expected.cycles if show_n else len(expected.cyclic_form))
        assert record["type"] == sorted(map(len, expected.cyclic_form), reverse=True)
        query_count = record["n"] if show_n else np.max(record["swaps"])
        assert record["permutation"] == [item + 1 for item in expected.array_form[:query_count]]


@pytest.mark.parametrize("item_count", [255, 256, 300])
def test_positions_do_not_overflow_uint8(draw_records, compose_swaps, item_count):
    task_settings = {"min_n": item_count, "max_n": item_count, "show_n": True}
    _, records = draw_records(CyclePermutation(**task_settings), 3)
    for record in records:
        expected = compose_swaps(record["swaps"], item_count)
        assert record["permutation"] == [item + 1 for item in expected.array_form]
    check_task(Cycle(**task_settings, encoding="swap_index", samples=10))


def test_item_counts_lengths_and_swaps_are_uniform():
    dataset = Cycle().dataset()
    first_swaps = dataset.inputs[dataset.fields["n"] == 5, 0].tolist()
    for counts, distinct_count in (
        (Counter(dataset.fields["n"]), 9),
        (Counter(dataset.lengths), 20),
        (Counter(map(tuple, first_swaps)), 10),
    ):
        assert len(counts) == distinct_count
        assert chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("task_settings", "message"),
    [({"min_n": 11}, "min_n = 11 is above max_n = 10"), ({"max_swaps": 10**9}, "max_swaps")],
)
def test_invalid_range_is_rejected(task_settings, message):
    with pytest.raises(ValueError, match=message):
        Cycle(**task_settings)


def test_encode_sorts_positions_of_each_swap():
    assert Cycle().encode({"swaps": [[2, 1], [2, 3]] * 50}).tolist() == [[1, 2], [2, 3]] * 50


@pytest.mark.parametrize(
    ("show_n", "record", "message"),
    [
        (False, {"swap": []}, "no 'swaps'"),
        (False, {"swaps": []}, "at least 1"),
        (False, {"swaps": [[0, 1]]}, r"swaps\[0\]\[0\].* 1, not 0"),
        (False, {"swaps": [[1, 2], [1, 11]]}, r"swaps\[1\]\[1\].* 10, not 11"),
        (False, {"swaps": [[1, 2.5]]}, "integer"),
        (False, {"swaps": [[1, 2, 3]]}, "at most 2"),
        (False, {"swaps": [[2, 2]]}, "must differ"),
        (True, {"swaps": [[1, 2]]}, "no 'n'"),
        (True, {"n": 2, "swaps": [[1, 3]]}, "2, not 3"),
    ],
)
def test_encode_rejects_invalid_swaps(show_n, record, message):
    with pytest.raises(InputError, match=message):
        Cycle(show_n=show_n).encode(record)
