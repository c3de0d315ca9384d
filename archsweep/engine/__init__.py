"""The training engines. `selection` picks one for a trial; only `keras/` imports Keras."""
