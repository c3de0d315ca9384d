"""The native engine: trains sequential graphs in JIT-compiled kernels, without Keras."""
