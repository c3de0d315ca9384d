import pytest
from sympy.combinatorics import Permutation


@pytest.fixture(scope="session")
def compose_swaps():
    """Return a function that composes 1-based swaps into a 0-based SymPy permutation."""

    def compose(swaps, item_count):
        identity = permutation = Permutation(item_count - 1)
        for first, second in swaps:
            permutation = identity(first - 1, second - 1) * permutation
        return permutation

    return compose
