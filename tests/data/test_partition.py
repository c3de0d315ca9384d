"""Row assignment: grouped, stratified, and near the requested sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archsweep import Examples
from archsweep.data.input_keys import compute_input_keys
from archsweep.data.partition import assign_parts

rngs = st.integers(0, 10**6).map(np.random.default_rng)


@given(rngs, st.integers(20, 400), st.integers(1, 6), st.integers(3, 7))
def test_single_rows_are_stratified_to_within_rounding(rng, row_count, class_count, part_count):
    strata = rng.choice(class_count, row_count, p=rng.dirichlet(np.ones(class_count)))
    parts = assign_parts(np.arange(row_count), strata, [1] * part_count, rng)
    assert np.ptp(np.bincount(parts, minlength=part_count)) <= 1
    for stratum in range(class_count):
        counts = np.bincount(parts[strata == stratum], minlength=part_count)
        assert np.ptp(counts) <= 1


@given(rngs, st.floats(0, 0.8))
def test_groups_of_skewed_sizes_stay_together_near_the_fractions(rng, exponent):
    frequencies = np.arange(1, 1001) ** -exponent
    groups = rng.choice(1000, 5000, p=frequencies / frequencies.sum())
    parts = assign_parts(groups, groups % 2, [70, 15, 15], rng)
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
    assert np.bincount(parts) / 5000 == pytest.approx([0.7, 0.15, 0.15], abs=0.01)


@given(rngs, st.sampled_from(["uint8", "int64", "float32", "float64"]), st.integers(1, 5))
def test_keys_are_equal_exactly_for_equal_sequences(rng, dtype, feature_count):
    lengths = rng.integers(1, 4, 200)
    inputs = rng.integers(2, size=(200, 3, feature_count)).astype(dtype)
    inputs[np.arange(3) >= lengths[:, None]] = 0
    keys = compute_input_keys(Examples(inputs, lengths, lengths))
    contents = [row[:length].tobytes() for row, length in zip(inputs, lengths, strict=True)]
    assert len(set(keys)) == len(set(contents)) == len(set(zip(keys, contents, strict=True)))
    padded = np.pad(inputs, [(0, 0), (0, 2), (0, 0)])
    assert np.array_equal(compute_input_keys(Examples(padded, lengths, lengths)), keys)
