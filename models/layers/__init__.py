"""Custom Keras layers. Importing this package registers them for `keras.saving.load_model`.

It imports Keras, so builders import it inside `build`. Exported models store each layer's class
name, config keys and weight order, which therefore cannot change.
"""

from . import grid, reflections, stack, transformer

__all__ = ["grid", "reflections", "stack", "transformer"]
