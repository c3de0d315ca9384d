"""Parameter counts that several builders need."""

from collections.abc import Sequence
from itertools import pairwise


def count_mlp_parameters(widths: Sequence[int]) -> int:
    """Count the kernels' and biases' values of an MLP whose `widths` start with the input's."""
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))
