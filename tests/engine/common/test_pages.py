import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from archsweep import Examples, Shapes
from archsweep.engine.common.pages import Lanes, Rows

SHAPES = Shapes("real", 1, 9)
sequence_lengths = st.lists(st.integers(1, 9), min_size=1, max_size=60).map(np.array)


def create_numbered_examples(lengths):
    """Return examples whose steps and target hold the example's number, counted from 1."""
    numbers = np.arange(1.0, len(lengths) + 1)[:, None]
    inputs = numbers * (np.arange(9) < lengths[:, None])
    return Examples(inputs[..., None], numbers, lengths)


def unpack_sequences(inputs, positions):
    """Return the (value, position) pairs of each sequence in (micro-batches, steps, lanes)."""
    sequences = []
    lane_values, lane_positions = (array.swapaxes(1, 2) for array in (inputs, positions))
    for value, position in zip(lane_values.ravel(), lane_positions.ravel(), strict=True):
        if position == 1:
            sequences.append([])
        if position:
            sequences[-1].append((value, position))
    return sequences


@given(sequence_lengths, st.integers(1, 20), st.booleans())
def test_lanes_contain_exactly_the_sequences_of_each_batch(lengths, batch_size, is_undersized):
    examples = create_numbered_examples(lengths)
    reference = create_numbered_examples(np.ones(3, int)) if is_undersized else examples
    order = np.random.default_rng(0).permutation(len(lengths))
    batches = Lanes(examples, SHAPES, 1, reference).make_batches(order, batch_size)
    assert batches.batch_count == -(-len(order) // batch_size)
    inputs, positions = batches.inputs
    for index in range(batches.batch_count):
        rows = order[index * batch_size :][:batch_size]
        micro_batches = slice(*batches.bounds[index : index + 2])
        sequences = unpack_sequences(inputs[micro_batches, ..., 0], positions[micro_batches])
        expected = [[(row + 1, step + 1) for step in range(lengths[row])] for row in sorted(rows)]
        assert sorted(sequences) == expected
        loss = (batches.targets[micro_batches] * batches.weights[micro_batches]).sum()
        np.testing.assert_allclose(loss, (rows + 1).mean(), rtol=1e-5)


@given(sequence_lengths, st.integers(1, 20), st.booleans())
def test_every_row_is_scored_once(lengths, batch_size, is_packed):
    examples = create_numbered_examples(lengths)
    layout = Lanes(examples, SHAPES, 1, examples) if is_packed else Rows(examples, SHAPES, 1)
    batches = layout.make_batches(np.arange(len(lengths)), batch_size, global_mean=True)
    assert np.count_nonzero(batches.weights) == len(lengths)
    np.testing.assert_allclose(batches.weights.sum(), 1, rtol=1e-5)
    gathered = layout.gather(batches, batches.targets.reshape(-1, 1))
    np.testing.assert_array_equal(gathered, examples.targets)
