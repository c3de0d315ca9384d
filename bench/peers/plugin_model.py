"""A user-defined Keras model with no fast path. archsweep and the peer both build it from here."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import keras


def build_plugin_model(input_shape: tuple[int, ...], output_size: int) -> keras.Model:
    """Return a model that maps an input of `input_shape` to `output_size` logits."""
    import keras
    from keras import layers

    return keras.Sequential(
        [
            keras.Input(input_shape),
            layers.Flatten(),
            layers.Dense(64, use_bias=False),
            layers.BatchNormalization(),
            layers.Activation("gelu"),
            layers.Dropout(0.1),
            layers.Dense(64, "tanh"),
            layers.Dense(output_size),
        ]
    )


def plugin(shapes):
    """Return the model for a task's `shapes`. The function's name is the model's in results."""
    return build_plugin_model(shapes.input_shape, shapes.output_size)
