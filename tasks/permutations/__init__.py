"""Tasks on the permutation that a sequence of swaps produces."""
