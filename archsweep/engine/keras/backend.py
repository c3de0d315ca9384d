"""The operations that keras.ops lacks, from the active backend."""

from importlib import import_module

import keras

_backend = import_module(f".backend_{keras.backend.backend()}", __package__)

compiled = _backend.compiled
"""(function): compile a function of tensors with XLA, once for each set of shapes."""
gradient = _backend.gradient
"""(function, weights) -> ((loss, aux), gradients), where function(weights) is (loss, aux)."""
map_vectorized = _backend.map_vectorized
"""(function, arguments, may_contain_loop): apply `function` along each argument's first axis."""
barrier = _backend.barrier
"""(tensor): return it, and keep XLA from fusing its producer with its consumers. No gradient."""
find_logits = _backend.find_logits
"""(tensor): return the input of the sigmoid or softmax that made it, as `fit` would, or None."""
has_gpu = _backend.has_gpu
"""(): return whether the backend computes on a GPU."""
