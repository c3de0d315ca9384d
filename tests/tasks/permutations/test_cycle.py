from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sympy.combinatorics import PermutationGroup

from archsweep import Examples, InputError
from archsweep.testing import check_task
from archsweep_tasks.permutations.cycle import Cycle

ENCODINGS = ["swaps", "swap_index", "permutation", "permutation_one_hot"]


def test_default_dataset_matches_published_statistics():
    task = Cycle()
    dataset = task.dataset()
    assert dataset.inputs.shape == (30_000, 20, 2)
    assert dataset.targets.mean() == pytest.approx(0.18, abs=0.01)
    predictions = task.baselines(dataset) | {"ceiling": task.ceiling(dataset) > 0.5}
    scores = {name: f1_score(dataset.targets, labels) for name, labels in predictions.items()}
    expected = {"parity": 0.53, "parity and connected": 0.68, "ceiling": 0.97}
    assert scores == pytest.approx(expected, abs=0.012)
    assert (predictions["ceiling"] == dataset.targets).mean() == pytest.approx(0.989, abs=0.002)


def test_connected_baseline_matches_group_transitivity(draw_records, compose_swaps):
    examples, records = draw_records(Cycle(), 100)
    predictions = Cycle().baselines(examples)["parity and connected"]
    for record, predicted in zip(records, predictions, strict=True):
        max_position = int(np.max(record["swaps"]))
        group = PermutationGroup([compose_swaps([swap], max_position) for swap in record["swaps"]])
        assert predicted == (group.is_transitive() and record["k"] % 2 == (max_position - 1) % 2)


@pytest.mark.parametrize(("min_n", "balanced"), [(2, False), (3, False), (2, True)])
def test_ceiling_matches_enumerated_posterior(compose_swaps, min_n, balanced):
    label_masses = defaultdict(lambda: np.zeros(2))  # by sequence of swaps
    for item_count in range(min_n, 5):
        sequences = list(product(combinations(range(1, item_count + 1), 2), repeat=3))
        for swaps in sequences:
            label = int(compose_swaps(swaps, item_count).cycles == 1)
            label_masses[swaps][label] += 1 / len(sequences)
    joint = np.array(list(label_masses.values()))
    if balanced:
        joint /= joint.sum(axis=0)
    expected = joint[:, 1] / joint.sum(axis=1)

    inputs = np.array(list(label_masses), np.uint8)
    swap_counts = np.full(len(inputs), 3)
    examples = Examples(inputs, np.zeros(len(inputs)), swap_counts, fields={"k": swap_counts})
    task = Cycle(min_n=min_n, max_n=4, min_swaps=3, max_swaps=3, balanced=balanced)
    assert task.ceiling(examples) == pytest.approx(expected, abs=0.01 if balanced else 1e-12)


@pytest.mark.parametrize("max_n", [2, 10])
def test_balanced_draws_equal_label_counts_in_random_order(draw_records, compose_swaps, max_n):
    examples, records = draw_records(Cycle(max_n=max_n, balanced=True), 101)
    assert examples.targets.sum() == 50
    assert 10 < examples.targets[:50].sum() < 40
    for record in records:
        assert record["label"] == (compose_swaps(record["swaps"], record["n"]).cycles == 1)


@pytest.mark.parametrize(
    "task_settings", [{"max_n": 2, "max_swaps": 1}, {"min_n": 10, "max_swaps": 8}]
)
def test_balanced_is_rejected_if_only_one_label_occurs(task_settings):
    with pytest.raises(ValueError, match="balanced needs both"):
        Cycle(balanced=True, **task_settings)


@pytest.mark.parametrize("show_n", [False, True])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_represent_same_examples(draw_records, compose_swaps, encoding, show_n):
    task = Cycle(encoding=encoding, show_n=show_n, samples=50)
    check_task(task)
    assert ("easier" in task.note()) == (show_n or "permutation" in encoding)
    examples, records = draw_records(task)
    _, swap_records = draw_records(Cycle())
    for index, (record, swap_record) in enumerate(zip(records, swap_records, strict=True)):
        permutation = compose_swaps(swap_record["swaps"], swap_record["n"])
        items = [item + 1 for item in permutation.array_form]
        assert record.items() <= (swap_record | {"permutation": items}).items()
        encoded = task.encode(swap_record)
        assert np.array_equal(encoded, examples.inputs[index, : examples.lengths[index]])
        if show_n:
            assert (encoded[:, -1] == swap_record["n"]).all()


@pytest.mark.parametrize(
    ("permutation", "message"), [([1, 1], "each of 1 to 2"), ([1], "two items")]
)
def test_encode_rejects_invalid_permutation(permutation, message):
    with pytest.raises(InputError, match=message):
        Cycle(encoding="permutation").encode({"permutation": permutation})
