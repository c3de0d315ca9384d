"""A tracing JIT compiler from Python functions to LLVM IR."""
