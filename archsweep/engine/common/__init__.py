"""Data loading, trial state and evaluation for both engines. Imports no Keras."""
