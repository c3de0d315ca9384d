import numpy as np
import pytest


@pytest.fixture(scope="session")
def draw_records():
    """Return a function that draws examples, and returns them with their `describe` records."""

    def draw(task, count=20, seed=0):
        examples = task.draw(np.random.default_rng(seed), count)
        return examples, [task.describe(examples[index : index + 1]) for index in range(count)]

    return draw


@pytest.fixture(scope="session")
def assert_matches_solver(draw_records):
    """Return a function that checks the targets and `encode` of a token task."""

    def check(task_class, solver, min_length, max_length, seed):
        examples, records = draw_records(task_class().sized(min_length, max_length), 24, seed)
        for inputs, length, record in zip(examples.inputs, examples.lengths, records, strict=True):
            target = record.pop("answer")
            assert target == solver(**record)
            assert np.array_equal(task_class().encode(record), inputs[:length])

    return check


@pytest.fixture(scope="session")
def assert_covers_lengths_and_classes():
    """Return a function that checks the lengths, padding and classes of a token task's data set."""

    def check(task_class, expected_lengths):
        dataset = task_class(samples=2000).dataset()
        assert set(dataset.fields["length"]) == set(expected_lengths)
        is_unpadded = np.arange(dataset.inputs.shape[1]) < dataset.lengths[:, None]
        assert np.array_equal(dataset.inputs.sum(axis=2), is_unpadded)
        assert set(dataset.targets[dataset.scored_index]) == set(range(task_class.class_count))

    return check
