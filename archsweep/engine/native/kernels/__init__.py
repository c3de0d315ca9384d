"""Vectorized numeric primitives: matmul, transposes and elementary functions."""
