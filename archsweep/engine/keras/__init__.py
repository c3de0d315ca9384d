"""The Keras engine: one XLA-compiled function for each epoch."""
