"""Rejects a model whose output depends on the padding of its input."""

import keras
import numpy as np
from keras import ops

from archsweep.core.examples import Array, Examples, Shapes


def takes_mask(model: keras.Model) -> bool:
    """Return whether `model` takes [inputs, mask]."""
    return len(getattr(model, "inputs", None) or ()) == 2


def check_padding(model: keras.Model, shapes: Shapes, examples: Examples) -> None:
    """Raise ValueError if padding the shortest of `examples` changes the output of `model`.

    Only recurrent and variable-length models are checked. `shapes` selects the scored outputs.
    """
    declared_inputs = getattr(model, "inputs", None)
    is_variable_length = declared_inputs[0].shape[1] is None if declared_inputs else False
    is_recurrent = any(isinstance(layer, keras.layers.RNN) for layer in model._flatten_layers())
    if examples.lengths is None or not (is_variable_length or is_recurrent):
        return
    shortest_index = examples.lengths.argmin()
    length = int(examples.lengths[shortest_index])
    padded = np.zeros((1, length + 2, *examples.inputs.shape[2:]))
    padded[0, :length] = examples.inputs[shortest_index, :length]

    def compute_outputs(values: Array) -> Array:
        inputs = ops.convert_to_tensor(values, "float32")
        mask = ops.convert_to_tensor(np.arange(values.shape[1])[None] < length)
        # Unlike `__call__`, `call` does not validate the declared length.
        outputs = model.call([inputs, mask] if takes_mask(model) else inputs)
        return np.asarray(outputs).ravel()[: shapes.outputs * max(1, length * shapes.per_step)]

    try:
        unpadded_outputs = compute_outputs(padded[:, :length])
        is_invariant = np.allclose(unpadded_outputs, compute_outputs(padded), rtol=1e-4, atol=1e-5)
    except Exception:
        if is_variable_length:
            raise
        return  # the model accepts only one length, so all its inputs are padded to it
    if not is_invariant:
        raise ValueError(
            "padding changes the model's output. Begin with keras.layers.Masking(), or take "
            "[inputs, mask] and pass mask= to each recurrent or attention layer"
        )
